"""The public functions and their results. Joins the readers, the science and the reports."""
