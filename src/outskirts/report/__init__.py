"""Figures and the HTML page. Draws what the science packages measured."""
