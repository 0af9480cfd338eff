"""Runs, boards and transfer matrices as tables, plots and pages."""
