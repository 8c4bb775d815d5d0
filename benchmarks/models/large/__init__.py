"""The models of the sizes that users bring, by name."""

from benchmarks.models.case import Model
from benchmarks.models.large import line_items, portfolios, schedules, second_order, spreadsheets, time_steps, two_axes

LARGE_MODELS: dict[str, Model] = {
    "A table of 60 PERTs": lambda _: line_items.perts(60),
    "A table of 2,000 PERTs": lambda _: line_items.perts(2000),
    "2,000 PERTs as variables": lambda _: line_items.perts(2000, as_table=False),
    "A register of 1,000 risks": line_items.risk_register,
    "A bill of 1,500 quantities, with subtotals": line_items.bill_of_quantities,
    "Renewals of 1,000 assets": line_items.asset_renewals,
    "A book of 2,000 loans": portfolios.loan_book,
    "A store of 3,000 parts": portfolios.parts_store,
    "Life cover for 1,000 groups": portfolios.life_cover,
    "Capital for 200 kinds of loss": portfolios.loss_events,
    "A schedule of 300 tasks": schedules.schedule,
    "A costed schedule of 1,000 tasks": schedules.costed_schedule,
    "The critical path of 120 tasks": schedules.critical_path,
    "An hourly path of 8,760 steps": time_steps.hourly_path,
    "A reservoir over 360 months": time_steps.reservoir,
    "A pension over 480 months": time_steps.pension,
    "An epidemic over 180 days": time_steps.epidemic,
    "A barrier option over 252 days": time_steps.barrier_option,
    "50 stores by 36 months": two_axes.stores_by_month,
    "30 products by 52 weeks": two_axes.inventory,
    "40 wind farms by 25 years": two_axes.wind_farms,
    "Second order, 400 doses": second_order.doses,
    "Second order, 500 servings": second_order.food_safety,
    "A workbook: a plan over 120 months": spreadsheets.business_plan,
    "A workbook: a tender of 500 lines": spreadsheets.tender,
}
