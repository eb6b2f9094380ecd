"""Galaxy properties around observed clusters."""
