"""The interpreter that runs a program over tiles of trials small enough to stay in a core's own cache.

Each trial of a tile is a *lane*, and a *register* holds one value for each lane. A *scalar* is one value for all lanes:
a constant, a parameter, a loop's index, or something computed from those. A *buffer* is a block of registers.

A program with parameters runs for several *cases*, each a set of their values. For each tile, the code that rests on
no parameter runs once, and the rest is repeated for each case.

The interpreter is compiled once for all models and never holds the GIL. It hands back to Python for a `CALL`, and
every few milliseconds so that the job can be stopped, and then goes on from its `state`.
"""

from typing import NamedTuple

import numpy as np

from quincunx.engine.machine import lanewise, listwise, loops
from quincunx.engine.sampling import lookup, pert, samplers
from quincunx.engine.sampling.samplers import Streams
from quincunx.numerics.arrays import Floats, Indices
from quincunx.numerics.jit import kernel
from quincunx.numerics.pointers import borrowed, floats, run_loop

UFUNC, LANEWISE, KEEP_UNDEFINED, UNIFORM, TABLE, PERT, COPY, LOAD, STORE = range(9)
LINEAR, PICK, COLUMN, BUCKET, MEDIAN, IRR, CALL, PARAMETER, NEXT_CASE = range(9, 18)
CLEAR, ACCUMULATE, ELEMENT, RECALL, NEXT = range(18, 23)  # Loops of a fixed length.
ENTER, STEP, GATHER, TAKE = range(23, 27)  # Loops whose rounds vary from trial to trial, of these kinds:
VARYING_LOOPS = ("sum_of", "max_of", "solve")
SUM_OF, MAX_OF, SOLVE = range(3)

# An instruction is a row of: opcode, first and end row in `places`, and three parameters. Its last place is its result.
OPCODE, FIRST, END, P0, P1, P2 = range(6)
# The machine's state. Each open `sum_of` or `solve` then adds a row: its two cursors, and the width outside it.
PC, DONE, WIDTH, DEPTH, SPENT, CASE = range(6)
STATE_COLUMNS = 6
FINISHED, PAUSED, CALLING = range(3)
_OPERATIONS_BETWEEN_CANCEL_CHECKS = 2**24


class Memory(NamedTuple):
    """All that one run of a program writes to."""

    places: Indices
    """For each operand, its address and its step in bytes: 8 for a register, and 0 for a scalar."""
    state: Indices
    work: Floats
    """Scratch space for each open `sum_of` or `solve`."""
    owners: Indices
    """For each of those, the trial that each lane works for."""
    spare: int
    """The address of a register for kernels' own use."""
    tile: int
    stride: int
    """The bytes from one register to the next."""


class Trials(NamedTuple):
    """The same stretch of trials in each of some neighbouring replicates, laid end to end."""

    replicate: int
    start: int
    length: int
    sampler: Floats
    """What the sampler keeps from one tile to the next."""


@kernel(inlined=True)
def _operand(places: Indices, k: int, lanes: int) -> Floats:
    return floats(places[k, 0], lanes if places[k, 1] else 1)


@kernel()
def _copy(source: Floats, sink: Floats) -> None:
    if source.size < sink.size:
        value = source[0]
        for j in range(sink.size):
            sink[j] = value
    else:
        for j in range(sink.size):
            sink[j] = source[j]


@kernel()
def _draw_uniforms(streams: Streams, row: int, trials: Trials, done: int, out: Floats, memory: Memory) -> None:
    """A tile may hold the end of one replicate and the start of the next."""
    filled = 0
    while filled < out.size:
        later, offset = divmod(done + filled, trials.length)
        part = out[filled : filled + trials.length - offset]
        samplers.fill(streams, row, trials.replicate + later, trials.start + offset, part, memory.spare, trials.sampler)
        filled += part.size


@kernel()
def _gather(first: int, rows: int, row_bytes: int, lane_bytes: int, positions: Floats, out: Floats) -> None:
    """For each lane, the value in the row that `positions` names, or NaN if there is no such row."""
    for j in range(out.size):
        k = positions[j if positions.size > 1 else 0]
        known = 0 <= k < rows and k == np.floor(k)
        out[j] = floats(first + int(k) * row_bytes + j * lane_bytes, 1)[0] if known else np.nan


@kernel()
def _varying_loop(instruction: Indices, a: Floats, b: Floats, out: Floats, memory: Memory) -> None:
    """ENTER opens a loop; STEP starts a round or leaves; TAKE ends a round. P0 is the kind of loop, and P1 a jump."""
    op, solving, summing = instruction[OPCODE], instruction[P0] == SOLVE, instruction[P0] == SUM_OF
    state = memory.state[0]
    state[DEPTH] += op == ENTER
    depth = state[DEPTH]
    cursor, work, owners = memory.state[depth], memory.work[depth - 1], memory.owners[depth - 1]
    whole = floats(memory.places[instruction[END] - 1, 0], memory.tile)
    if op == ENTER:
        cursor[0], cursor[1], cursor[2] = 0, 0, out.size
        if solving:
            loops.start_solve(a, b, out, work, cursor, owners)
        else:
            loops.start_terms(a, instruction[P2], 0.0 if summing else -np.inf, out, work)
    elif op == GATHER:
        outer = floats(memory.places[instruction[FIRST], 0], cursor[2])
        for j in range(out.size):
            out[j] = outer[np.uint64(owners[j])]
    elif op == TAKE:
        if solving:
            loops.narrow(a, work, cursor, owners, whole)
        elif summing:
            loops.add_terms(a, owners, whole)
        else:
            loops.keep_greatest(a, owners, whole)
        state[PC] = instruction[P1]
    else:
        if solving:
            state[WIDTH] = loops.next_guesses(work, cursor, whole)
        else:
            state[WIDTH] = loops.next_terms(cursor[2], work, cursor, owners, whole)
        if not state[WIDTH]:
            state[PC], state[WIDTH], state[DEPTH] = instruction[P1], cursor[2], depth - 1


@kernel()
def execute(
    code: Indices, memory: Memory, streams: Streams, trials: Trials, supplied: Floats, cases: Floats, results: Floats
) -> int:
    """Runs until it has finished, must pause or must call Python.

    `supplied` is by row and trial, `cases` by parameter and case, and `results` by root, case and trial.
    """
    # Counting references to these would take longer than most instructions, and threads would contend for the counts.
    places, work, owners = borrowed(memory.places), borrowed(memory.work), borrowed(memory.owners)
    memory = Memory(places, borrowed(memory.state), work, owners, memory.spare, memory.tile, memory.stride)
    keys, dimensions, directions = borrowed(streams.keys), borrowed(streams.dimensions), borrowed(streams.directions)
    streams = Streams(streams.sampler, streams.samples, streams.replicates, keys, dimensions, directions)
    trials = Trials(trials.replicate, trials.start, trials.length, borrowed(trials.sampler))
    return _execute(borrowed(code), memory, streams, trials, borrowed(supplied), cases, borrowed(results))


@kernel(inlined=True)
def _execute(
    code: Indices, memory: Memory, streams: Streams, trials: Trials, supplied: Floats, cases: Floats, results: Floats
) -> int:
    places, state, stride = memory.places, memory.state[0], memory.stride
    frame = np.empty(7, np.int64)  # A ufunc loop's arguments: three addresses, three steps and a length.
    frame_address, pause = np.int64(frame.ctypes.data), state[SPENT] + _OPERATIONS_BETWEEN_CANCEL_CHECKS
    while state[SPENT] < pause:
        if state[PC] == len(code):
            state[PC], state[DONE] = 0, state[DONE] + state[WIDTH]
            if state[DONE] == results.shape[2]:
                return FINISHED
            state[WIDTH] = min(memory.tile, results.shape[2] - state[DONE])
        pc, done = state[PC], state[DONE]
        op, first, last = code[pc, OPCODE], code[pc, FIRST], code[pc, END] - 1
        p0, p1, p2 = code[pc, P0], code[pc, P1], code[pc, P2]
        n = state[WIDTH] if places[last, 1] else 1
        state[PC], state[SPENT] = pc + 1, state[SPENT] + n * max(1, (last + 1 - first) >> 2)
        if op == UFUNC:
            for k in range(last + 1 - first):
                frame[k], frame[3 + k] = places[first + k, 0], places[first + k, 1]
            frame[6] = n
            run_loop(p0, frame_address, frame_address + 48, frame_address + 24, p1)
            continue
        a, b = _operand(places, first, n), _operand(places, min(first + 1, last), n)
        c, out = _operand(places, min(first + 2, last), n), floats(places[last, 0], n)
        if op == LANEWISE:
            lanewise.apply(p0, a, b, c, out)
        elif op == KEEP_UNDEFINED:
            for j in range(n):
                out[j] = np.nan if np.isnan(a[j if a.size > 1 else 0]) else out[j]
        elif op == UNIFORM:
            _draw_uniforms(streams, p0 + int(a[0]), trials, done, out, memory)
        elif op == TABLE:
            lookup.look_up(p0, floats(p1, p2), a, out)
        elif op == PERT:
            pert.look_up(floats(p1, p2).view(np.int64), b[0], a, out, floats(memory.spare, n))
        elif op == COPY:
            _copy(a, out)
        elif op == LOAD and p1:  # The steps of a loop hash their uniforms from one row.
            lanewise.apply(lanewise.FRESH, supplied[p0, done : done + n], a, a, out)
        elif op == LOAD:
            _copy(supplied[p0 + int(a[0]), done:], out)
        elif op == STORE:
            _copy(a, results[p0, state[CASE], done : done + state[WIDTH]])
        elif op == CLEAR:  # Sets p0 registers of a buffer to a.
            for k in range(p0):
                _copy(a, floats(places[last, 0] + k * stride, n))
        elif op == ACCUMULATE:  # Puts a into register b of a buffer, through the ufunc loop p0 if there is one.
            address = places[last, 0] + int(b[0]) * stride
            if p0:
                frame[0], frame[1], frame[2], frame[6] = address, places[first, 0], address, n
                frame[3], frame[4], frame[5] = 8, places[first, 1], 8
                run_loop(p0, frame_address, frame_address + 48, frame_address + 24, p1)
            else:
                _copy(a, floats(address, n))
        elif op == ELEMENT:  # Reads register a of the buffer b, which has p0.
            if a.size == 1 and 0 <= a[0] < p0 and a[0] == np.floor(a[0]):
                _copy(floats(places[first + 1, 0] + int(a[0]) * stride, n), out)
            else:
                _gather(places[first + 1, 0], p0, stride, 8, a, out)
        elif op == RECALL:  # A state: a at the first step of index b, and later register c of the buffer.
            _copy(floats(places[first + 3, 0] + int(c[0]) * stride, n) if b[0] else a, out)
        elif op == NEXT:  # Counts an index up to p0, and until then jumps back to p1.
            out[0] += 1
            state[PC] = p1 if out[0] < p0 else pc + 1
        elif op == LINEAR:
            listwise.linear(places[first:last], floats(p1, p2), out)
        elif op == PICK:
            if a.size == 1 and 0 <= a[0] < last - first - 1 and a[0] == np.floor(a[0]):
                _copy(_operand(places, first + 1 + int(a[0]), n), out)
            else:
                listwise.pick(places[first:last], out)
        elif op == COLUMN:
            _gather(p1, p2, 8, 0, a, out)
        elif op == PARAMETER:
            out[0] = cases[p0, state[CASE]]
        elif op == NEXT_CASE:  # Jumps back to p0, until every case is done.
            state[CASE] = state[CASE] + 1 if state[CASE] + 1 < cases.shape[1] else 0
            state[PC] = p0 if state[CASE] else pc + 1
        elif op == BUCKET:
            listwise.bucket(places[first:last], out)
        elif op == MEDIAN:
            listwise.median(places[first:last], out)
        elif op == IRR:
            listwise.irr(places[first:last], out)
        elif op == CALL:
            return CALLING
        else:
            _varying_loop(code[pc], a, b, out, memory)
    return PAUSED
