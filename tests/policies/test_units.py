import pytest

from fairlane.policies import units


@pytest.mark.parametrize(
    ("read", "text", "value"),
    [
        (units.read_count, "1.5k", 1500),
        (units.read_count, "1e6", 10**6),
        (units.read_count, "8.0", 8),
        (units.read_count, "010", 10),
        (units.read_bytes, "64 mb", 64 * 10**6),
        (units.read_bytes, "1.5KiB", 1536),
        (units.read_duration_s, "500ms", 0.5),
        (units.read_duration_s, "1h 30min", 5400),
        (units.read_duration_s, "2", 2),
        (units.read_duration_s, "1e-05s", 0.00001),
        (units.read_fraction, "12.5 %", 0.125),
        (units.read_dollars, "$1,200.50", 1200.5),
    ],
)
def test_reads(read, text, value):
    assert read(text) == value


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (units.read_count, "5,00"),
        (units.read_count, "1.000.000"),
        (units.read_count, "inf"),
        (units.read_count, "k"),
        (units.read_bytes, "64M"),
        (units.read_duration_s, "1h30"),
        (units.read_duration_s, "1:30"),
        (units.read_duration_s, "9999d"),
        (units.read_fraction, "1"),
        (units.read_fraction, "101%"),
    ],
)
def test_refuses_what_is_wrong_or_ambiguous(read, text):
    with pytest.raises(ValueError):
        read(text)


@pytest.mark.parametrize("text", ["s", "10s", "1.5s", "min", "90s", "5min", "hour", "day", "30day"])
def test_a_period_is_written_as_it_is_read(text):
    assert units.period_text(units.read_period_s(text)) == text
