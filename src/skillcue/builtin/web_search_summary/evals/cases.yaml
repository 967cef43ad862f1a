cases:
  - Search the web for reviews of heat pumps
  - What's the latest news on the rail strike?
  - Look up who won last night's match, with sources
  - Find out online what changed in the newest Python release
  - 帮我搜一下最近的航天新闻
  - 上网查查这家公司的最新消息
  - request: Is it raining in Leeds?
    forbid: web_search_summary
  - request: Write a limerick about a cat
    none: true
