"""One table, as people and programs save it."""

import openpyxl

LENGTHS = [3.6, 1.8, -3.25, 1234.5, 2.0, 0.125]
WAITS = [79, 1254, 74, 62, 85, 55]


def spell(separator=",", decimal=".", header=("größe", "wait"), columns=(LENGTHS, WAITS), row_name=None):
    rows = [[str(value).replace(".", decimal) for value in row] for row in zip(*columns, strict=True)]
    if row_name:
        rows = [[row_name(number), *row] for number, row in enumerate(rows)]
    return "".join(separator.join(row) + "\n" for row in ([header] if header else []) + rows)


def spellings(names, columns):
    """Files by name, each as bytes. All hold `columns` under `names`."""

    def text(separator=",", decimal=".", header=tuple(names), **options):
        return spell(separator, decimal, header, columns, **options)

    quoted = tuple(f'"{name}"' for name in names)
    r_names = {"row_name": lambda number: f'"{number + 1}"'}
    lines = text().splitlines(keepends=True)
    texts = {
        "clean": text(),
        "write.csv": text(header=('""', *quoted), **r_names),
        "write.csv2": text(";", ",", ('""', *quoted), **r_names),
        "write.table": text(" ", header=quoted, **r_names),
        "pandas index": text(header=("", *names), row_name=str),
        "pandas index twice": text(header=("", "Unnamed: 0", *names), row_name=lambda n: f"{n},{n}"),
        "decimal commas": text(";", ","),
        "decimal commas and tabs": text("\t", ","),
        "decimal commas and spaces": text(" ", ","),
        "semicolons": text(";"),
        "tabs": text("\t"),
        "aligned with spaces": "".join(f"  {line}" for line in text("    ").splitlines(keepends=True)),
        "space after comma": text(", ", header=quoted),
        "windows line ends": text().replace("\n", "\r\n"),
        "mac line ends": text().replace("\n", "\r"),
        "no last line end": text().rstrip(),
        "title": "Measurements\n" + text(),
        "title with a comma": "Measurements, spring 2024\n\n" + text(),
        "title in a spreadsheet": "Measurements" + ";" * (len(names) - 1) + "\n" + text(";", ","),
        "details of the export": "Source,lab\nRows,6\n\n" + text(),
        "excel's hint": "sep=;\n" + text(";", ","),
        "units": lines[0] + ",".join(["(cm)"] * len(names)) + "\n" + "".join(lines[1:]),
        "blank rows": "\n" + "".join(lines[:2]) + "\n  \n" + "".join(lines[2:]) + "\n\n",
        "bare separators": text() + ("," * (len(names) - 1) + "\n") * 2,
        "comments": "# made by hand\n" + "".join(lines[:3]) + "#\n" + "".join(lines[3:]) + "# end, really\n",
        "numpy.savetxt": "# " + text(" "),
        "trailing separator": text().replace("\n", ",\n"),
        "trailing separator below the header": lines[0] + "".join(lines[1:]).replace("\n", ",\n"),
    }
    encodings = {"byte-order mark": "utf-8-sig", "utf-16": "utf-16", "windows-1252": "cp1252"}
    files = {name: content.encode() for name, content in texts.items()}
    return files | {name: text().encode(encoding) for name, encoding in encodings.items()}


def write_xlsx(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path
