"""Print what is wrong with a UTF-8 CSV file, as JSON."""

import argparse
import csv
import json
from pathlib import Path


def inspect(path: Path) -> dict[str, object]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        first_line = file.readline()
        file.seek(0)
        header, *rows = [row for row in csv.reader(file, delimiter=max(",;\t", key=first_line.count)) if row] or [[]]
    cells = [cell for row in rows for cell in row]
    return {
        "columns": header,
        "rows": len(rows),
        "duplicate_rows": len(rows) - len({tuple(cell.strip() for cell in row) for row in rows}),
        "ragged_rows": sum(len(row) != len(header) for row in rows),
        "blank_cells": sum(not cell.strip() for cell in cells),
        "padded_cells": sum(cell != cell.strip() for cell in cells),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    print(json.dumps(inspect(parser.parse_args().file), ensure_ascii=False))
