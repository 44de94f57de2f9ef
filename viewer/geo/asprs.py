"""Defines the ASPRS standard point classes of LAS files, with a color for each."""

CLASSES = {
    0: ("Never classified", "#8c8c94"),
    1: ("Unclassified", "#b4b4b8"),
    2: ("Ground", "#b98d57"),
    3: ("Low vegetation", "#b5e07a"),
    4: ("Medium vegetation", "#6cc05a"),
    5: ("High vegetation", "#2f9147"),
    6: ("Building", "#ee6a48"),
    7: ("Low noise", "#e64fd0"),
    8: ("Model key point", "#ffe9a8"),
    9: ("Water", "#3f8fe8"),
    10: ("Rail", "#9a5fb5"),
    11: ("Road surface", "#62687a"),
    12: ("Overlap", "#d9d06a"),
    13: ("Wire guard", "#fff06a"),
    14: ("Wire conductor", "#ffc61e"),
    15: ("Transmission tower", "#d42a5b"),
    16: ("Wire connector", "#4fe0d8"),
    17: ("Bridge deck", "#8f8ff0"),
    18: ("High noise", "#ff9fe0"),
    19: ("Overhead structure", "#2fb5a8"),
    20: ("Ignored ground", "#7d6342"),
    21: ("Snow", "#f0f8ff"),
    22: ("Temporal exclusion", "#a0506e"),
}
CLASS_COUNT = 256
NON_SURFACE_CLASSES = (3, 4, 5, 7, 18)
"""These are the vegetation and noise classes, which a surface model excludes by default."""


def get_class_name(code: int) -> str:
    return CLASSES[code][0].lower() if code in CLASSES else f"class {code}"


def get_class_label(code: int) -> str:
    return f"{code} {CLASSES[code][0] if code in CLASSES else 'Reserved' if code < 64 else 'User defined'}"


def parse_class_code(text: str) -> int:
    """Return the class code for `text`, which is a number or a name such as `low-noise`."""
    normalized_text = text.strip().lower().replace("-", " ").replace("_", " ")
    codes_by_name = {name.lower(): code for code, (name, _) in CLASSES.items()}
    code = (
        int(normalized_text) if text.strip().isdecimal() else codes_by_name.get(normalized_text, CLASS_COUNT)
    )
    if code >= CLASS_COUNT:
        raise ValueError(
            f"class numbers from 0 to {CLASS_COUNT - 1}, or names such as ground,high-vegetation"
        )
    return code
