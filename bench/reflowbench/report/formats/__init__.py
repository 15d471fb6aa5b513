"""The document model written as HTML, Markdown, LaTeX and CSV. Names stay text in each."""
