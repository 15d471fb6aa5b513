"""From stored results to a verdict, tables, figures and a page. Never imports torch."""
