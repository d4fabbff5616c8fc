import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from limphome.reports.strip_chart import LEFT_PX, RIGHT_PX, WIDTH_PX, Mark, Strip, _limits, _Scale, strip_chart

RED = "#ff0000"


def red_pixels(marks, span_s=(0, 10), limits=(0, 1)):
    """Their times and their heights in pixels."""
    png = strip_chart("", [[Strip("", marks, 100, limits)]], span_s, "")
    red, green, _ = np.array(Image.open(io.BytesIO(png)), int).T
    columns, rows = np.nonzero(red - green > 60)
    return np.interp(columns, [LEFT_PX, WIDTH_PX - RIGHT_PX], span_s), -rows


def test_one_spike_in_a_million_samples_shows_at_its_time_and_height():
    values = np.full(1_000_001, 0.2)
    values[700_000] = 0.9
    t_s, heights = red_pixels([Mark("line", RED, np.linspace(0, 10, len(values)), values)])
    assert t_s[heights.argmax()] == pytest.approx(7, abs=0.02)
    assert np.ptp(heights) == pytest.approx(70, abs=2)


def test_a_line_breaks_where_it_has_no_value():
    t_s, _ = red_pixels([Mark("line", RED, [0, 4, 5, 6, 10], [0.5, 0.5, np.nan, 0.5, 0.5])])
    assert np.histogram(t_s, [0, 4.05, 5.95, 10])[0].astype(bool).tolist() == [True, False, True]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.floats(), max_size=3), st.sampled_from([0, 1.7e9]))
def test_any_values_get_two_or_more_ticks_whose_text_is_their_place(values, offset):
    scale = _Scale(*_limits([Mark("line", RED, values=np.add(values, offset))]), 100)
    ticks = scale.ticks(20)
    assert len(ticks) >= 2
    assert [float(scale.px(float(text))) for _, text in ticks] == pytest.approx([px for px, _ in ticks], abs=1)
