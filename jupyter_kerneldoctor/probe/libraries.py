"""This table says how to read and write the state that libraries keep outside of variables. To
support another library, add a row. A row is used only once the kernel has imported its module.

Options are read before each statement, so reading must be quick and change nothing. That finds
those which belong to the cells' thread, and passes over a `with` block that a crash cut short.
"""

from __future__ import annotations

import sys
from typing import Any, Callable, Dict, NamedTuple

Values = Dict[str, Any]


class Row(NamedTuple):
    module: str
    read: Callable[[Any], Values]
    write: Callable[[Any, Values], object]  # It gets only the values that have to change.
    covers: str = "$^"  # the calls and attributes that change this state, as a pattern
    is_of_process: bool = False  # Any thread reads the same.


def _flat(options: Values, prefix: str = "") -> Values:
    found: Values = {}
    for key, value in options.items():
        if type(value) is dict:
            found.update(_flat(value, f"{prefix}{key}."))
        else:
            found[prefix + key] = value
    return found


def _write_matplotlib(matplotlib: Any, values: Values) -> None:
    backend = values.pop("backend", None)
    dict.update(matplotlib.rcParams, values)
    if type(backend) is str:
        matplotlib.use(backend)


_OF_DECIMAL = ("prec", "rounding", "Emin", "Emax", "capitals", "clamp")


def _read_decimal(decimal: Any) -> Values:
    """`getcontext` would make a context, after which `DefaultContext` no longer counts."""
    variables = sys.modules["_contextvars"].copy_context().values()
    context = next((e for e in variables if type(e) is decimal.Context), decimal.DefaultContext)
    return {"traps": context.traps.copy(), **{name: getattr(context, name) for name in _OF_DECIMAL}}


def _set_each(target: object, values: Values) -> None:
    for name, value in values.items():
        setattr(target, name, value)


def _single(module: str, getter: str, setter: str, is_of_process: bool = True) -> Row:
    return Row(
        module,
        lambda library: {"value": getattr(library, getter)()},
        lambda library, values: getattr(library, setter)(values["value"]),
        rf"{module}\.(\w+\.)?{setter}",
        is_of_process,
    )


OPTIONS = {
    "numpy's handling of errors": Row(
        "numpy",
        lambda numpy: numpy.geterr(),
        lambda numpy, values: numpy.seterr(**values),
        r"numpy\.seterr",
    ),
    "numpy's print options": Row(
        "numpy",
        lambda numpy: numpy.get_printoptions(),
        lambda numpy, values: numpy.set_printoptions(**{**numpy.get_printoptions(), **values}),
        r"numpy\.set_printoptions",
    ),
    "pandas's options": Row(
        "pandas",
        lambda pandas: _flat(pandas._config.config._global_config),
        lambda pandas, values: [pandas.set_option(*each) for each in values.items()],
        r"pandas\.(options\..*|(\w+\.)*(re)?set_option|set_eng_float_format)",
        is_of_process=True,
    ),
    "matplotlib's settings": Row(
        "matplotlib",
        lambda matplotlib: dict(dict.items(matplotlib.rcParams)),  # Its own way loads a backend.
        _write_matplotlib,
        r"(matplotlib|seaborn)\.(\w+\.)*(use|update|set\w*)",
        is_of_process=True,
    ),
    "matplotlib's colour codes": Row(  # seaborn's themes change these.
        "matplotlib.colors",
        lambda colors: {code: colors._colors_full_map[code] for code in "bgrmyck"},
        lambda colors, values: [colors._colors_full_map.__setitem__(*e) for e in values.items()],
    ),
    "polars's configuration": Row(
        "polars",
        lambda polars: {"value": polars.Config.save()},
        lambda polars, values: polars.Config.load(values["value"]),
        r"polars\.(config\.)?Config\.\w+",
    ),
    "scikit-learn's configuration": Row(
        "sklearn",
        lambda sklearn: sklearn.get_config(),
        lambda sklearn, values: sklearn.set_config(**values),
        r"sklearn\.(_config\.)?set_config",
    ),
    "xarray's options": Row(
        "xarray",
        lambda xarray: dict(xarray.core.options.OPTIONS),
        lambda xarray, values: xarray.set_options(**values),
        r"xarray\.(\w+\.)*set_options",
        is_of_process=True,
    ),
    "torch's print options": Row(
        "torch",
        lambda torch: dict(vars(torch._tensor_str.PRINT_OPTS)),
        lambda torch, values: _set_each(torch._tensor_str.PRINT_OPTS, values),
        r"torch\.set_printoptions",
    ),
    "torch's default dtype": _single("torch", "get_default_dtype", "set_default_dtype"),
    "torch's gradient mode": _single("torch", "is_grad_enabled", "set_grad_enabled", False),
    "torch's choice of algorithms": _single(
        "torch", "are_deterministic_algorithms_enabled", "use_deterministic_algorithms"
    ),
    "decimal's context": Row(
        "decimal",
        _read_decimal,
        lambda decimal, values: _set_each(decimal.getcontext(), values),
        r"_?decimal\.setcontext",
    ),
    "the recursion limit": _single("sys", "getrecursionlimit", "setrecursionlimit", False),
    "csv's field size limit": _single("csv", "field_size_limit", "field_size_limit"),
    "the locale": Row(
        "locale",
        lambda locale: {"value": locale.setlocale(locale.LC_ALL)},
        lambda locale, values: locale.setlocale(locale.LC_ALL, values["value"]),
        r"locale\.setlocale",
        is_of_process=True,
    ),
}


def _write_random_stream(random: Any, values: Values) -> None:
    # IPython would draw a tip from this stream for each page that connects again after the restart.
    sys.modules["IPython"].get_ipython().enable_tip = False
    random.setstate(values["state"])


def _write_torch_stream(torch: Any, values: Values) -> None:
    torch.manual_seed(values["seed"])  # It seeds the GPU as well, if that is used later.
    torch.set_rng_state(values["state"])


# These move with every use, so they are read at the crash, like a variable.
STREAMS = {
    "random's stream": Row(
        "random",
        lambda random: {"state": random.getstate()},
        _write_random_stream,
        r"random\.(seed|setstate)",
    ),
    "numpy's random stream": Row(
        "numpy.random",
        lambda random: random.get_state(legacy=False),
        lambda random, values: random.set_state(values),
        r"numpy\.random\.(mtrand\.)?(seed|set_state)",
    ),
    "torch's random stream": Row(
        "torch",
        lambda torch: {"seed": torch.initial_seed(), "state": torch.get_rng_state()},
        _write_torch_stream,
        r"torch\.(\w+\.)*(manual_seed\w*|set_rng_state)",
    ),
}
