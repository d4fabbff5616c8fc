"""`residual` for logs without servo commands: the aircraft and its autopilot are judged as one.

A healthy aircraft rolls and pitches at a rate that follows its attitude error, and its thrust follows the pitch
command. Each of `checks.CHECKS` predicts one such response, and a sequential test weighs what is left over.
"""
