cases:
  - Search the web for reviews of heat pumps
  - What's the latest news on the rail strike?
  - Look up who won last night's match, with sources
  - Find out online what changed in the newest Python release
  - request: Is it raining in Leeds?
    forbid: web_search_summary
  - request: Write a limerick about a cat
    none: true
