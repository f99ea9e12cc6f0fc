"""`gramsmith demo`: what the package does, on data that needs no download."""

from pathlib import Path
from typing import Annotated

import typer

from gramsmith._cli.flags import flag
from gramsmith._errors import InputError, import_extra

_DEFAULT_SIZE, _DEFAULT_OBSERVED = 800, 0.1
_ALL_DIGITS = 1797
_SMALLEST = 100  # leaves every fold some images of every digit


def demo(
    name: Annotated[str, typer.Argument(metavar="[digits|xor]", help="Which one to run.")] = "digits",
    size: int | None = flag("N", "digits: how many images. Default 800.", min=_SMALLEST, max=_ALL_DIGITS),
    observed: float | None = flag("SHARE", "digits: the share of pairs to keep. Default 0.1."),
    figures: Path | None = flag("FOLDER", "Also draw pictures there. Needs Matplotlib."),
    seed: int = flag("N", "Chooses what is hidden.", default=0, show_default=True, min=0, max=2**32 - 1),
) -> None:
    """Hide most of a kernel, complete it, and see how well a classifier does on the result.

    **digits** uses scikit-learn's handwritten digits. **xor** repeats the experiment in Graepel's paper on kernel
    matrix completion by semidefinite programming.
    """
    from gramsmith._inputs import check_choice

    check_choice(name, "The demo", ("digits", "xor"))
    if name == "xor" and (size is not None or observed is not None):
        raise InputError("--size and --observed belong to the digits demo. Leave them out.")
    if observed is not None and not 0 < observed < 1:
        raise InputError(f"--observed is a share between 0 and 1, such as 0.1, not {observed:g}.")
    if figures is not None:
        import_extra("matplotlib", "plot", "--figures").use("agg")
        figures.mkdir(parents=True, exist_ok=True)
    if name == "xor":
        from gramsmith._cli.demo.xor import demo_xor

        demo_xor(figures, seed)
    else:
        from gramsmith._cli.demo.digits import demo_digits

        demo_digits(size or _DEFAULT_SIZE, observed or _DEFAULT_OBSERVED, figures, seed)
