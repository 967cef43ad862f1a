cases:
  - Proofread this paragraph for the help centre.
  - Does this announcement match our tone of voice?
  - Reword this email so that it follows the house style.
  - request: 'Edit this to our style: "Simply pick a color, and it goes live 3/4/2026 (March)."'
    answer: {contains: [colour, 4 March 2026], lacks: simply}
  - request: Write the release notes for version 2.4.
    expect: release-notes
