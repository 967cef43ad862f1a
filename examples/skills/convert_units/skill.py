"""Converts between units of length, weight and temperature."""

# Each unit's quantity, its size in that quantity's base unit, and the reading at the base unit's zero.
UNITS = {
    "cm": ("length", 0.01, 0),
    "m": ("length", 1, 0),
    "km": ("length", 1000, 0),
    "in": ("length", 0.0254, 0),
    "ft": ("length", 0.3048, 0),
    "mi": ("length", 1609.344, 0),
    "g": ("weight", 0.001, 0),
    "kg": ("weight", 1, 0),
    "oz": ("weight", 0.028349523125, 0),
    "lb": ("weight", 0.45359237, 0),
    "C": ("temperature", 1, 0),
    "F": ("temperature", 5 / 9, 32),
}


def convert_units(value: float, source: str, target: str) -> dict[str, object]:
    (quantity, size, zero), (target_quantity, target_size, target_zero) = UNITS[source], UNITS[target]
    if quantity != target_quantity:
        raise ValueError(f"{source} is a {quantity} and {target} is a {target_quantity}. Pick units of one kind.")
    return {"value": round((value - zero) * size / target_size + target_zero, 6), "unit": target}
