# Requests that belong to no skill. A skill's own cases are in its folder.
cases:
  - {request: Tell me a joke about penguins., none: true}
  - {request: "Who painted the Mona Lisa?", none: true}
  - {request: Suggest a name for my kitten., none: true}
  - {request: "Why is the sky blue?", none: true}
