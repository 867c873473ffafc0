"""Every generated table, and the pages that hold them."""

from benchmarks import accuracy, dir_paper, discovery, few_shot, laban_paper, names_only, readme, speed
from benchmarks.runs import ROOT, Records, get_lock, read_records, update_records

MODULES = names_only, accuracy, few_shot, discovery, laban_paper, dir_paper
TABLES = {name: x for module in MODULES for name, x in module.TABLES.items()}


def get_run_keys() -> set[str]:
    runs = [run for table in TABLES.values() for run in table.list_runs()]
    return {run.key for run in (*runs, *speed.SECTIONS.values())}


def render_pages(records: Records) -> dict[str, str]:
    """The text of each page, by its path, with its tables filled from `records`."""
    pages: dict[str, str] = {}
    for name, table in (TABLES | {"speed": speed.build_table(records), "figures": readme.TABLE}).items():
        text = pages.get(table.page) or (ROOT / table.page).read_text(encoding="utf-8")
        pages[table.page] = table.insert_into(text, name, records)
    return pages


def write_pages() -> None:
    """Rewrite all tables, and drop the records that none of them uses."""
    keys = get_run_keys()
    update_records(lambda records: {key: record for key, record in records.items() if key in keys})
    with get_lock("pages"):
        for page, text in render_pages(read_records()).items():
            (ROOT / page).write_text(text, encoding="utf-8")
