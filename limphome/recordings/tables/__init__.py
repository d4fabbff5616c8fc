"""Tables as people save them. A reader gives a `Table` of cells, and `signals` makes a recording of it."""
