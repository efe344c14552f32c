"""Cuts demangled C, C++ and Rust function names down to what a person would call them."""

import re

_DECORATION = re.compile(
    r"\(anonymous namespace\)::| \[clone .*|\[abi:\w+\]|::h[0-9a-f]{16}\b"
    r"|\.(?:cold|isra|part|constprop|lto_priv|_omp_fn|llvm|localalias|\d+)\b"
)
_TOKEN = re.compile(
    r"""(?P<operator>operator(?:
        \ ?(?:\(\)|\[\]|""\ ?\w+|<=>|<<=?|>>=?|->\*?|&&|\|\||\+\+|--|[-+*/%^&|!=<>]=?|[~,])
        |\ (?:new|delete)\[\]
        |\ \w[\w:*&\ ]*  # new, delete or a conversion
    ))
    |(?P<closure>::(?:\{lambda|\{\{?closure|'lambda|\$_\d))
    |(?P<aside>decltype\ ?(?=\()|::(?=[<{]))
    |(?P<scope>(?:\ (?:const|volatile|&&?))*::)
    |(?P<word>\.\(\*\w+\)|\w+)  # Go writes a receiver as .(*T)
    |(?P<pointer>(?<=\ )\([*&])  # a function that returns a pointer to a function
    |.""",
    re.VERBOSE | re.DOTALL,
)
_SCOPE = re.compile(r"(?: (?:const|volatile|&&?))*::")
_RUST_IMPL = re.compile(r"<(?:&(?:mut )?|dyn )?([\w:]+)")
_CLOSERS = {"<": ">", "(": ")", "{": "}"}


def short_name(function: str) -> str:
    """`void csr_matvec<int, double>(int, int const*) [clone .cold]` is `csr_matvec`.

    A lambda or closure has no name, so it takes that of the function around it."""
    if function.startswith(("-[", "+[")):
        return function  # Objective-C
    text = _DECORATION.sub("", function).strip()
    name, at = "", 0
    if impl := _RUST_IMPL.match(text):
        name, at = impl[1], _after_group(text, 0)
    while token := _TOKEN.match(text, at):
        kind, start, at = token.lastgroup, at, token.end()
        if kind == "closure":
            break
        if kind == "operator":
            name += token[0].rstrip()
            # The space in `operator<< <char>` does not end a return type.
            at += text.startswith(" <", at)
        elif kind == "aside":
            at = _after_group(text, at)
        elif kind == "scope":
            name += "::"
        elif token[0] in _CLOSERS:
            at = _after_group(text, start)
            if token[0] == "(" and not _SCOPE.match(text, at):
                break
        elif kind == "pointer" or token[0] in " *&":
            name = ""  # That was the return type.
        else:
            name += token[0]
    # A Rust method of a tuple or a slice has no type name before it.
    return name.removeprefix("::") or function


def _after_group(text: str, start: int) -> int:
    """Find where the bracket at `start` closes. In parentheses, < and > may be comparisons."""
    expected: list[str] = []
    for at in range(start, len(text)):
        character = text[at]
        if character in "<>" and expected and (expected[-1] != ">" or text[at - 1] == "-"):
            continue
        if character in _CLOSERS:
            expected.append(_CLOSERS[character])
        elif character == expected[-1]:
            expected.pop()
            if not expected:
                return at + 1
    return len(text)
