"""The colours of charts and still pictures alike. Those of variants and parts are told apart with any colour vision."""

INK = "#222222"
GRID_COLOUR = "#e8e8e8"
ALARM_COLOUR = "#c0392b"
WITHDRAWAL_COLOUR = "#1e8449"
PINNED_COLOUR = "#6a3d9a"
VARIANT_COLOURS = {"healthy": "#7f8c8d", "unaided": "#e69f00", "aided": "#0072b2", "oracle": "#009e73"}
PART_COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#7f8c8d", "#000000", "#6a3d9a", "#b8a000", "#8c510a", "#80cdc1"),
)
