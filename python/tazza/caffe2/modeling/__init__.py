"""How a ModelHelper describes, initialises and shares its parameters."""
