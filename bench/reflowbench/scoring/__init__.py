"""The score that training selects by and verdicts rest on. It sees points, never a flow."""
