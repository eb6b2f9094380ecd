"""How well a field network does on a mock survey, whose truth is known."""
