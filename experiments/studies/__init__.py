"""What all studies share. A study is a function that takes a `Lab` and returns its `Findings`."""
