cases:
  - Help me write a skill for our release checklist
  - Review this SKILL.md and tell me what to cut
  - My agent never loads the invoice skill. How should I word its description?
  - request: How can I improve my essay writing?
    forbid: writing-skills
  - request: What is the weather like in Lisbon?
    forbid: writing-skills
