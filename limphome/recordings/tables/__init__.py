"""Tables as people save them. A reader gives a `RawTable` of cells, and `signals` makes a recording of it."""
