"""Run `python -m tests.simulation 0 100000` to try those seeds and print each failure's trace.

A seed decides all that happens to two or three servers on one folder: what their agents call, whose
turn it is at each system call, and when a crash, a busy lock, an outside save or a power cut comes.
The promises of docs/guarantees.md are then checked against the replies, the history and the files.
"""
