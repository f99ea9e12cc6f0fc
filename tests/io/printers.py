"""Print a labelled correlation matrix as statistics programs and journals do, for any size and labels."""

import numpy as np
import pandas as pd


def correlations(names, decimals=3):
    n = len(names)
    data = np.random.default_rng(n).normal(size=(n + 6, n))
    return pd.DataFrame(np.corrcoef(data.T).round(decimals) + 0.0, names, names)


def _panels(table, width):
    return [(start, table.iloc[:, start : start + width]) for start in range(0, len(table), width)]


def _short(value, decimals=3):
    """Without the zero in front."""
    return f"{value:.{decimals}f}".replace("0.", ".", 1) if abs(value) < 1 else "1"


def _starred(value):
    return _short(value) + "*" * int(abs(value) * 4) if value != 1 else "1"


def r_print(table, width=3):
    margin, lines = max(map(len, table.index)), []
    for _, panel in _panels(table, width):
        sizes = [max(len(name), 6) for name in panel.columns]
        lines.append(" " * margin + "".join(f" {name:>{size}}" for name, size in zip(panel, sizes, strict=True)))
        for label, row in panel.iterrows():
            lines.append(f"{label:<{margin}}" + "".join(f" {v:{size}.3f}" for v, size in zip(row, sizes, strict=True)))
    return "\n".join(lines) + "\n"


def knitr(table):
    return "".join(f"## {line}\n" for line in r_print(table).splitlines())


def _abbreviated(name, size):
    return name if len(name) <= size else f"{name[: size - 2]}~{name[-1]}"


def stata(table, with_levels=False):
    text = "  log type:  text\n\n. summarize\n\n    Variable |   Obs   Std. dev.\n-------------+-----------\n"
    text += f"{table.index[0]:>12} |   120   2.5\n\n. pwcorr {' '.join(table)}\n(obs=120)\n"
    for start, panel in _panels(table, 7):
        text += f"\n{'':13}|" + "".join(f"{_abbreviated(name, 8):>9}" for name in panel) + "\n"
        text += "-" * 13 + "+" + "-" * 9 * panel.shape[1] + "\n"
        for i, (label, row) in enumerate(panel[start:].iterrows(), 1):
            cells = (f"{v:8.4f}" + ("*" if with_levels and 0.4 < v < 1 else " ") for v in row.iloc[:i])
            text += f"{label:>12} | {''.join(cells)}\n"
            if with_levels:
                text += f"{'':13}|" + "   0.0312" * min(i - 1, len(row)) + f"\n{'':13}|\n"
    return text + "\n. log close\n"


def stata_with_levels(table):
    return stata(table, with_levels=True)


def stata_matrix_list(table):
    text = f". matrix list r(C)\n\nsymmetric r(C)[{len(table)},{len(table)}]"
    for start, panel in _panels(table, 4):
        text += f"\n{'':12}" + "".join(f"{name:>14}" for name in panel) + "\n"
        for i, (label, row) in enumerate(panel[start:].iterrows(), 1):
            text += f"{label:>12}" + "".join(f"{_short(v):>14}" for v in row.iloc[:i]) + "\n"
    return text


def mplus(table, title="Correlations"):
    def header(title, names):
        top = "".join(f"{name:<14}" for name in names)
        return f"\n\n{'':11}{title}\n{'':14}{top}\n{'':8}{'      ________' * len(names)}\n"

    text = "Mplus VERSION 8.8\nMUTHEN & MUTHEN\n" + "  a line of the input\n" * 210
    text += header("Means", table.columns[:5]) + " " * 7 + "         3.100" * min(len(table), 5) + "\n"
    for start, panel in _panels(table, 5):
        text += header(title, panel.columns)
        for i, (label, row) in enumerate(panel[start:].iterrows(), 1):
            text += f" {label:<8} " + "".join(f"{v:11.3f}   " for v in row.iloc[:i]) + "\n"
    return text + "\n\n     MAXIMUM LOG-LIKELIHOOD VALUE FOR THE UNRESTRICTED (H1) MODEL IS -2124.388\n"


def sas(table):
    text = (
        "The SAS System      1\n\nThe CORR Procedure\n\nSimple Statistics\n\nVariable   N   Mean\n\nx  120  3.10000\n"
    )
    for page, (_, panel) in enumerate(_panels(table, 4)):
        for rows in filter(len, (panel[:6], panel[6:])):
            text += f"\n\fThe SAS System      {page + 2}\n\n     Pearson Correlation Coefficients\n"
            text += "        Prob > |r| under H0: Rho=0\n          Number of Observations\n\n"
            for part in (slice(None, -8), slice(-8, None)):  # long names are split
                line = " " * 20 + "".join(f"{name[part]:>14}" for name in panel)
                text += line + "\n" if line.strip() else ""
            for label, row in rows.iterrows():
                text += f"\n{label:<20}" + "".join(f"{v:14.5f}" for v in row) + "\n"
                text += f"{label + ' in 2020':<20}" + "".join(f"{'' if v == 1 else '<.0001':>14}" for v in row) + "\n"
                text += " " * 20 + f"{120:14}" * len(row) + "\n"
    return text


def sas_data_set(table):
    summaries = "".join(f"{kind},{',120' * len(table)}\n" for kind in ("MEAN", "STD", "N"))
    rows = "".join(f"CORR,{line}\n" for line in table.to_csv(header=False).splitlines())
    return f"_TYPE_,_NAME_,{','.join(table)}\n{summaries}{rows}"


def _spss_rows(table):
    yield ["", "", *table.columns]
    for label, row in table.iterrows():
        yield [label, "Pearson Correlation", *map(_starred, row)]
        yield ["", "Sig. (2-tailed)", *("" if v == 1 else "<.001" for v in row)]
        yield ["", "N", *["120"] * len(row)]


def spss(table):
    rows = "".join(",".join(row) + "\n" for row in _spss_rows(table))
    return f"Correlations\n{rows}**. Correlation is significant at the 0.01 level (2-tailed).\n"


def spss_in_german(table):
    text = spss(table).replace(",", "\t").replace(".", ",").replace("Pearson Correlation", "Korrelation nach Pearson")
    return text.replace("Sig, (2-tailed)", "Signifikanz (2-seitig)")


def spss_from_a_pdf(table):
    return "Correlations\n" + "".join(" ".join(filter(None, row)) + "\n" for row in _spss_rows(table))


def spss_ranks(table):
    text = "".join(
        ("Spearman's rho," if k == 1 else ",") + ",".join(row) + "\n" for k, row in enumerate(_spss_rows(table))
    )
    return text.replace("Pearson Correlation", "Correlation Coefficient")


def spss_as_text(table):
    rule = "|" + "-" * 30 + "|\n"
    return "Correlations\n" + rule + "".join(f"|{'|'.join(row)}|\n{rule}" for row in _spss_rows(table))


def _journal_rows(table, diagonal):
    n = len(table)
    for i, (label, row) in enumerate(table.iterrows()):
        yield f"{i + 1}. {label}", [*map(_starred, row.iloc[:i]), diagonal, *[""] * (n - i - 1)]


def apa(table, delimiter=","):
    rows = [["Variable", "M", "SD", *map(str, range(1, len(table) + 1))]]
    rows += [[label, "3.41", "0.82", *cells] for label, cells in _journal_rows(table, "\u2014")]
    body = "".join(delimiter.join(row).rstrip(" ") + "\n" for row in rows)
    return f"Table 1\n{body}Note. N = 120. * p < .05. ** p < .01.\n"


def apa_from_a_pdf(table):
    return apa(table, " ").replace("-", "\u2212")


def apa_with_reliabilities(table):
    text = "," + ",".join(f"({k + 1})" for k in range(len(table))) + "\n"
    text += "".join(",".join([label, *cells]) + "\n" for label, cells in _journal_rows(table, "(.87)"))
    return text + f"Mean{',3.41' * len(table)}\nSD{',0.82' * len(table)}\n"


def apa_with_intervals(table):
    text = "Variable;M;" + ";".join(str(k) for k in range(1, len(table))) + "\n"
    for i, (label, cells) in enumerate(_journal_rows(table, "")):
        text += ";".join([label, "3.41", *cells[:-1]]) + "\n;" + ";[.10, .50]" * i + "\n"
    return text


def apa_upper_with_daggers(table):
    text = "No.\tVariable\t" + "\t".join(str(k + 1) for k in range(len(table))) + "\n"
    for i, (label, row) in enumerate(table.iterrows()):
        text += "\t".join([str(i + 1), label, *[""] * i, "-", *(f"{v}\u2020" for v in row.iloc[i + 1 :])]) + "\n"
    return "Correlations\n" + text


def markdown(table):
    text = f"# Results of 2024\n\n| Variable | {' | '.join(table)} |\n|:--|{'--:|' * len(table)}\n"
    for name, (_, cells) in zip(table, _journal_rows(table, "--"), strict=True):
        text += f"| **{name}** | {' | '.join(cells)} |\n".replace("* |", "\\* |").replace("*\\*", "**", 1)
    return text + "\n** means p below .01\n"


def grid(table):
    rule = "+" + "----------+" * (len(table) + 1) + "\n"
    rows = [["", *table], *([label, *map(str, row)] for label, row in table.iterrows())]
    return rule + "".join(f"| {' | '.join(row)} |\n{rule}" for row in rows)


def nonmem(table):
    rows = [" NAME         " + " ".join(f"{name:<12}" for name in table)]
    rows += [f" {label:<12}" + "".join(f"{v:13.5E}" for v in row) for label, row in table.iterrows()]
    return "TABLE NO.     1: First Order Conditional Estimation: Problem=1\n" + "\n".join(rows) + "\n"


def covmat(table):
    return f"# {' '.join(table)}\n" + table.to_csv(sep=" ", header=False, index=False)


def nexus(table, triangle="lower", diagonal=True, labels=True, interleave=False):
    n, names = len(table), ["'" + name.replace("'", "''") + "'" for name in table]
    settings = f"TRIANGLE = {triangle} {'' if diagonal else 'no'}diagonal {'' if labels else 'no'}labels"
    text = f"#NEXUS\n[a comment; it's [nested]]\nBEGIN TAXA; DIMENSIONS NTAX={n};\nTAXLABELS {' '.join(names)};\nEND;\n"
    text += f"Begin distances;\n Format {settings}{' interleave' * interleave};\n Matrix\n"
    for columns in (range(2), range(2, n)) if interleave else [range(n)]:
        for i, name in enumerate(names):
            kept = [j for j in columns if (j != i or diagonal) and {"lower": j <= i, "upper": j >= i}.get(triangle, 1)]
            text += f"[{i + 1}] {name * labels} {' '.join(map(str, table.iloc[i, kept]))}\n"
    return text + ";\nEnd;\n"


def mega(table, upper=False):
    text = f"#mega\n!Title: trial #2;\n!Format DataType=Distance DataFormat={'UpperRight' if upper else 'LowerLeft'} "
    text += f"NTaxa={len(table)};\n!Description\n  No. of Sites : 1,500\n;\n\n"
    text += "".join(f"[{k + 1}] #{name}{'_{birds}' * (k == 1)}\n" for k, name in enumerate(table))
    for i, row in enumerate(table.to_numpy()):
        text += (
            f"[{i + 1}] "
            + " ".join(f"{v}" if (j > i) == upper else "[0.01]" for j, v in enumerate(row) if j != i)
            + "\n"
        )
    return text


OF_ANY_LABELS = (
    r_print, knitr, spss, spss_in_german, spss_from_a_pdf, spss_ranks, spss_as_text, apa, apa_with_reliabilities,
    apa_with_intervals, apa_upper_with_daggers, markdown, grid,
)  # fmt: skip
OF_ONE_WORD = (stata, stata_with_levels, stata_matrix_list, mplus, sas, sas_data_set, apa_from_a_pdf, nonmem, covmat)
