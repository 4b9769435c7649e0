"""Figures and reports. One piece of code draws for Python, the HTML report and the dashboard."""
