"""The contract that every plugin keeps. `reflowbench check` and the test suite both run it."""
