"""Carries pickled messages between a parent process and its child."""

import os
import pickle
import select
import socket
import struct
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO, Any

_LENGTH = struct.Struct("!Q")
"""Each message is preceded by its length."""
_CHUNK_BYTES = 2**16


class Channel(ABC):
    """One end of a connection between two processes.

    A thread waits for the other end to close, and then calls `on_close`. So a process learns of the other's death even
    while it is busy.
    """

    def __init__(self, outgoing: IO[bytes], on_close: Callable[[], object]) -> None:
        self._outgoing, self._send_lock = outgoing, threading.Lock()
        self._received = bytearray()
        self.is_open = True
        self._watcher = threading.Thread(target=self._watch, args=(on_close,), daemon=True)
        self._watcher.start()

    def send(self, message: Any) -> None:
        """May be called from any thread. Raises EOFError if the other end has closed."""
        content = pickle.dumps(message)
        try:
            with self._send_lock:
                self._outgoing.write(_LENGTH.pack(len(content)))
                self._outgoing.write(content)
                self._outgoing.flush()
        except (OSError, ValueError) as error:
            raise EOFError from error

    def receive(self, timeout: float | None = None) -> Any:
        """The next message, or None if nothing comes in time. Raises EOFError if the other end has closed."""
        while (end := self._end_of_message()) is None:
            if (chunk := self._read(timeout)) is None:
                return None
            if not chunk:
                self.is_open = False
                raise EOFError
            self._received += chunk
        content, self._received = memoryview(self._received)[_LENGTH.size : end], self._received[end:]
        return pickle.loads(content)

    def wait_closed(self, timeout: float) -> None:
        """Wait for the other end to close, and for `on_close` to return."""
        self._watcher.join(timeout)

    @abstractmethod
    def _read(self, timeout: float | None) -> bytes | None:
        """Some bytes. They are empty once the other end has closed, and None if none come in time."""

    @abstractmethod
    def _until_closed(self) -> None:
        """Wait for the other end to close, and then close the incoming side."""

    def _end_of_message(self) -> int | None:
        """Where the first of the received messages ends, if all of it has come."""
        if len(self._received) < _LENGTH.size:
            return None
        end = _LENGTH.size + _LENGTH.unpack_from(self._received)[0]
        return end if len(self._received) >= end else None

    def _watch(self, on_close: Callable[[], object]) -> None:
        with suppress(OSError):
            self._until_closed()
        self.is_open = False
        with suppress(OSError):
            self._outgoing.close()
        on_close()


class SocketChannel(Channel):
    """A channel for Unix. The receiver reads the socket itself, which is quicker than having a thread pass it on.

    Nothing is ever sent on `lifeline`, so a read of it returns only when the other process has gone.
    """

    def __init__(self, messages: socket.socket, lifeline: socket.socket, on_close: Callable[[], object]) -> None:
        self._messages, self._lifeline = messages, lifeline
        self._read_lock = threading.Lock()  # So that the socket is not closed during a read.
        self._readable = select.poll()
        self._readable.register(messages, select.POLLIN)
        super().__init__(messages.makefile("wb"), on_close)

    def _read(self, timeout: float | None) -> bytes | None:
        with self._read_lock, suppress(OSError):
            if self._messages.fileno() >= 0:
                if timeout is not None and not self._readable.poll(1000 * timeout):
                    return None
                return self._messages.recv(_CHUNK_BYTES)
        return b""

    def _until_closed(self) -> None:
        try:
            with self._lifeline:
                self._lifeline.recv(1)
        finally:
            with self._read_lock:
                self._messages.close()


class PipeChannel(Channel):
    """A channel for any system. The thread also reads the incoming pipe, because on Windows a read has no timeout."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes], on_close: Callable[[], object]) -> None:
        self._incoming = incoming
        self._chunks: SimpleQueue[bytes] = SimpleQueue()
        super().__init__(outgoing, on_close)

    def _read(self, timeout: float | None) -> bytes | None:
        try:
            chunk = self._chunks.get(timeout=timeout)
        except Empty:
            return None
        if not chunk:
            self._chunks.put(chunk)  # So that later reads see the end too.
        return chunk

    def _until_closed(self) -> None:
        try:
            with self._incoming:
                while chunk := os.read(self._incoming.fileno(), _CHUNK_BYTES):
                    self._chunks.put(chunk)
        finally:
            self._chunks.put(b"")
