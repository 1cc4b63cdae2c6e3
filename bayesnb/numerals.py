"""Parse numbers, units and missing-value tokens in Arrow string arrays."""

import pyarrow as pa
import pyarrow.compute as pc

_MISSING_TOKENS = pa.array(
    ["na", "n/a", "n.a.", "nan", "-nan", "<na>", "nat", "null", "none", "nil", "missing", "\\n",
     "?", ".", "..", "-", "--", "–", "—", "#n/a", "#div/0!", "#value!", "#ref!", "#num!",
     "#name?", "#null!"]
)  # fmt: skip
_NUMERAL_BY_DECIMAL_MARK = {
    mark: rf"(?i)^[+-]?((\d+|[1-9]\d{{0,2}}([{group} '’]\d{{3}})+|[1-9]\d?({group}\d\d)+{group}"
    rf"\d{{3}})([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?%?$|^[+-]?inf(inity)?$"
    for mark, group in ((".", ","), (",", r"\."))
}
# The only ASCII letters in a number are an exponent's e, and infinity.
_POSSIBLE_NUMERAL = r"(?i)^[^a-z]*([^a-z]e[^a-z]*|inf(inity)?[^a-z]*)?$"
_NUMERAL_REWRITES = (
    ("[−–]", "-"),
    (r"^([(+-]?)\p{Sc} ?| ?\p{Sc}$", r"\1"),
    (" %$", "%"),
    (r"^\((.+)\)$", r"-\1"),
    (r"^(\d.*)-$", r"-\1"),
)

# The unit patterns apply after NFKC normalization, which rewrites m² as m2 and ℃ as °C.
_CURRENCY = (
    r"(?:US|AU|CA|NZ|HK|NT|MX|[ACRS])?\p{Sc}|Rs\.?|Rp\.?|RM|kr\.?|zł|Kč|Fr\.|"
    "USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|HKD|SGD|INR|KRW|SEK|NOK|DKK|ISK|PLN|CZK|HUF|RON|BGN|"
    "RUB|UAH|TRY|ILS|AED|SAR|QAR|EGP|ZAR|NGN|KES|BRL|MXN|ARS|CLP|COP|IDR|MYR|THB|VND|TWD|PKR|BDT"
)
_UNIT_SYMBOL = (
    r"(?i:[kcdmμun]?m[23]?|[kmμun]g|mcg|[cdmμu]l|[mμun]s|[kmg]?hz|[kmgt]i?b|[kmg]bps|[kmg]wh?|wh|"
    r"[kmh]?pa|m?bar|psi|atm|mmhg|[mμun]?mol|meq|k?cal|[km]j|[km]v|mah?|db|ppm|ppb|bpm|rpm|mph|"
    r"kph|kmh|mpg|b?hp|cc|iu|lbs?|oz|ft[23]?|in|yd|mi|sq\.? ?(?:ft|m)|ha|gal|px|pts?|pcs|deg|"
    r"secs?|mins?|hrs?|yrs?|(?:second|minute|hour|day|week|month|year)s?)|[ghklstLVW]|[°º] ?[CF]?|"
    r"[%‰Ω]|[円元원歳岁세年명개]"
)
_SUFFIX_UNIT = rf"(?:{_CURRENCY}|{_UNIT_SYMBOL})(?:[/·][\pL\d]+)*\.?"
_DIGITS = r"[.,]?\d(?:[\d.,'’ ]*\d)?(?:[eE][+-]?\d+)?"
_SIGN = r"[(+−–-]?"
_QUANTITY_PATTERNS = (
    rf"^(?P<head>{_SIGN})(?P<unit>{_CURRENCY}) ?(?P<tail>{_SIGN}{_DIGITS}[)-]?)$",
    rf"^(?P<head>{_SIGN}{_DIGITS}\)?) ?(?P<unit>{_SUFFIX_UNIT})(?P<tail>\)?)$",
    # An unlisted unit requires a fraction or a space before it, which excludes 3a and 5more.
    rf"^(?P<head>{_SIGN}\d*[.,]\d+) ?(?P<unit>\pL[\pL/·]{{1,11}}[23]?|[ACFJKMN])(?P<tail>)$",
    rf"^(?P<head>{_SIGN}{_DIGITS}) (?P<unit>\p{{Ll}}[\pL/·]{{1,11}}|[ACFJKN]|U/[lL])(?P<tail>)$",
)
# Necessary conditions for a quantity, with the fastest first.
_QUANTITY_FILTERS = (rf"^([^A-Za-z]|{_CURRENCY})", r"[^0-9.,+ -]", r"^\PN{0,6}\pN.{0,48}$")
_NON_UNITS = pa.array(["more", "less", "plus", "over", "under", "up", "am", "pm", "st", "nd", "th"])


def is_missing_token(text: pa.Array) -> pa.Array:
    """Return a mask of the conventional spellings of a missing value, such as ``NA`` and ``?``."""
    return pc.is_in(pc.ascii_lower(text), _MISSING_TOKENS)


def parse_plain_numbers(text: pa.Array) -> pa.Array | None:
    """Return float64 values if every cell is a float literal, and None otherwise."""
    try:
        text[:32].cast(pa.float64())  # A failing cast is slow, so fail on a short prefix.
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def normalize_numerals(text: pa.Array) -> pa.Array:
    """Strip currency symbols, and rewrite ``(12)``, ``12-`` and ``−12`` as ``-12``."""
    text = pc.utf8_normalize(text, "NFKC")
    for pattern, replacement in _NUMERAL_REWRITES:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def is_numeral(normalized_text: pa.Array, decimal_mark: str) -> pa.Array:
    """Return a mask of the results of `normalize_numerals` that are valid under `decimal_mark`."""
    return pc.match_substring_regex(normalized_text, _NUMERAL_BY_DECIMAL_MARK[decimal_mark])


def parse_numbers(text: pa.Array, decimal_mark: str = ".") -> pa.Array:
    """Parse trimmed strings as float64, with null where a cell is not a number.

    Accepts digit grouping, currency symbols, accounting negatives and percentages (``12%`` is
    0.12). Remove other units with `split_units` first.
    """
    literals = text
    if decimal_mark == ",":
        literals = pc.replace_substring(pc.replace_substring(text, ".", "_"), ",", ".")
    if (numbers := parse_plain_numbers(literals)) is not None:
        return numbers
    literals = pc.if_else(is_missing_token(text), None, literals)
    if (numbers := parse_plain_numbers(literals)) is not None:
        return numbers
    # This filter is much faster than normalization, which words and codes can then skip.
    text = pc.if_else(pc.match_substring_regex(text, _POSSIBLE_NUMERAL), text, None)
    if text.null_count == len(text):
        return pa.nulls(len(text), pa.float64())
    text = normalize_numerals(text)
    text = pc.if_else(is_numeral(text, decimal_mark), text, None)
    digits = pc.replace_substring_regex(text, "[, '’%]" if decimal_mark == "." else "[. '’%]", "")
    numbers = pc.replace_substring(digits, ",", ".").cast(pa.float64())
    return pc.if_else(pc.ends_with(text, "%"), pc.divide(numbers, 100.0), numbers)


def split_units(text: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Split trimmed quantities such as ``10.13kg``, ``USD 10.13`` and ``12%``.

    Codes, ordinals, addresses and ranges (``A12``, ``3a``, ``1st``, ``12 Main St``, ``18-25``)
    are not quantities.

    Returns
    -------
    numerals : pa.Array
        The cell without its unit, or the unchanged cell if it has none.
    units : pa.Array
        The NFKC-normalized unit, or "" if the cell has none. Never null.
    """
    numerals, units = text, pa.repeat(pa.scalar("", text.type), len(text))
    candidates = text
    for pattern in _QUANTITY_FILTERS:
        candidates = pc.if_else(pc.match_substring_regex(candidates, pattern), text, None)
        if candidates.null_count == len(text):
            return numerals, units
    candidates = pc.utf8_normalize(candidates, "NFKC")
    for pattern in _QUANTITY_PATTERNS:
        head, unit, tail = pc.extract_regex(candidates, pattern).flatten()
        if unit.null_count == len(unit):
            continue
        numeral = pc.binary_join_element_wise(head, tail, pa.scalar("", text.type))
        normalized = normalize_numerals(numeral)
        is_number = pc.or_(is_numeral(normalized, "."), is_numeral(normalized, ","))
        is_quantity = pc.and_not(is_number, pc.is_in(unit, _NON_UNITS)).fill_null(False)
        numerals = pc.if_else(is_quantity, numeral, numerals)
        units = pc.if_else(is_quantity, unit, units)
        candidates = pc.if_else(is_quantity, None, candidates)
    return numerals, units
