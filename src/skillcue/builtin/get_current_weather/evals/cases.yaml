cases:
  - request: What's the weather in Lisbon right now?
    arguments: {city: Lisbon}
  - request: How hot is it in Phoenix at the moment, in Fahrenheit?
    arguments: {city: Phoenix, unit: fahrenheit}
  - Is it raining in Leeds?
  - How windy is it in Wellington?
  - request: Which was the hottest year on record?
    forbid: get_current_weather
  - request: Tell me a joke
    none: true
