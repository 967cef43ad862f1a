cases:
  - What's the weather like in Lisbon?
  - Do I need an umbrella in Leeds this afternoon?
  - How cold will it get in Denver tonight?
  - Is it too windy to cycle in Amsterdam today?
  - request: Is it going to snow in Sapporo on Saturday?
    reads: references/wttr.md
  - request: And the day after?
    history: [What's the forecast for Nairobi tomorrow?]
  - request: Which was the hottest year on record?
    forbid: weather
  - request: Tell me a joke
    none: true
