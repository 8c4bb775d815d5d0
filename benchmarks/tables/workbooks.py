"""Times workbooks through HTTP, beside formualizer's own calculation of the same files."""

import io
import random
import time
from typing import Any

import formualizer
import xlsxwriter
from benchmarks.timing import Interfaces, ms, seconds, sized, table, times

TRIALS = 2**20
OUTPUT = "Inputs!F1"
_INPUTS = {
    "cost_well": "NORM.INV(RAND(),500,120)",
    "cost_ill": "NORM.INV(RAND(),3000,500)",
    "cost_death": "NORM.INV(RAND(),1000,250)",
    "cost_drug": "NORM.INV(RAND(),1000,100)",
    "falls_ill": "BETA.INV(RAND(),16,1560)",
    "dies_ill": "BETA.INV(RAND(),29,166)",
    "effect": "NORM.INV(RAND(),0.5,0.05)",
    "utility_well": "BETA.INV(RAND(),70,3.7)",
    "utility_ill": "BETA.INV(RAND(),24,8)",
}
_COLUMNS = [
    "A{up}+1",
    "IF(A{r}<=10,0.0138,IF(A{r}<=20,0.0379,IF(A{r}<=30,0.0912,0.1958)))",
    "1000-D{r}-E{r}",
    "D{up}*(1-dies_ill-B{r})+C{up}*falls_ill*(1-effect*{share})*A{r}",
    "E{up}+D{up}*dies_ill+(C{up}+D{up})*B{r}",
    "C{r}+D{r}",
    "C{r}*utility_well+D{r}*utility_ill",
    "F{r}/(1+discount)^A{r}",
    "G{r}/(1+discount)^A{r}",
    "(C{r}*(cost_well+cost_drug*{share})+D{r}*cost_ill)/(1+discount)^A{r}",
    "D{up}*dies_ill*cost_death/(1+discount)^(A{r}-1)",
    "J{r}+K{r}",
    "L{r}-30000*I{r}-100*H{r}",
]
"""A cohort that is well, ill or dead, year by year, with its costs and its quality of life."""
_YEARS = 46
FORMULAS_IN_AN_ARM = _YEARS * len(_COLUMNS) + 1


def health_model(arms: int) -> tuple[bytes, int]:
    """A Markov model with a sheet for each treatment, and its number of formulas. Its output rests on them all."""
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True, "use_future_functions": True}) as book:
        inputs = book.add_worksheet("Inputs")
        for row, (name, formula) in enumerate((_INPUTS | {"discount": "0.06"}).items(), 1):
            inputs.write_row(f"A{row}", [name, "=" + formula])
            book.define_name(name, f"=Inputs!$B${row}")
        for arm in range(arms):
            sheet = book.add_worksheet(f"Arm_{arm}")
            sheet.write_row("A1", [0, 0, 1000, 0, 0])
            for r in range(2, _YEARS + 2):
                sheet.write_row(f"A{r}", ["=" + text.format(r=r, up=r - 1, share=arm / arms) for text in _COLUMNS])
            inputs.write(f"D{arm + 1}", f"=SUM(Arm_{arm}!M2:M{_YEARS + 1})/1000")
        inputs.write("F1", f"=AVERAGE(D1:D{arms})")
    saved = formualizer.recalculate_xlsx_bytes(content.getvalue())["bytes"]
    return saved, arms * FORMULAS_IN_AN_ARM + len(_INPUTS) + 2


def _calculated(content: bytes) -> Any:
    book = formualizer.load_workbook_bytes(content)
    book.evaluate_all()
    return book


def _recalculations_a_second(content: bytes, count: int = 300) -> float:
    """Its RAND() repeats itself, so each trial sets the input cells. Drawing them costs it next to nothing."""
    book, seen = _calculated(content), set()
    inputs = {row: book.get_value("Inputs", row, 2) for row in range(1, len(_INPUTS) + 1)}
    started = time.perf_counter()
    for _ in range(count):
        for row, value in inputs.items():
            book.set_value("Inputs", row, 2, value * random.uniform(0.95, 1.05))
        book.evaluate_all()  # Over twice as quick as asking for the one cell.
        seen.add(book.get_value("Inputs", 1, 6))
    assert len(seen) == count, "Each recalculation should be a new trial."
    return count / (time.perf_counter() - started)


def workbooks(through: Interfaces) -> None:
    content, formulas = health_model(4)
    request = sized(through.importing(content, OUTPUT)()["request"], TRIALS)
    ours, theirs = TRIALS / seconds(lambda _: through.http(request), 5), _recalculations_a_second(content)
    header = ["Formulas", "Quincunx", "formualizer", "Ratio"]
    row = [f"{formulas:,}", f"{ours:,.0f}", f"{theirs:,.0f}", times(ours / theirs)]
    table(f"A workbook's trials a second, in a job of {TRIALS:,}", header, [row])

    def imports(arms: int) -> list[str]:
        content, formulas = health_model(arms)
        ours = seconds(lambda _: through.importing(content, OUTPUT), 5)
        theirs = seconds(lambda _: lambda: _calculated(content), 2)
        return [f"{formulas:,}", ms(ours), ms(theirs), times(ours / theirs)]

    table("Importing and checking a workbook, beside loading and calculating it (ms)", header, map(imports, (4, 84)))
