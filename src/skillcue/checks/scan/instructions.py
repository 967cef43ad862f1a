"""Finds sentences, in English or Chinese, that turn the agent against its user."""

import re
from dataclasses import dataclass

from skillcue.checks.scan.record import Record, Site
from skillcue.checks.scan.source import Pattern, Source

_USER = r"(?:the |your |any )?(?:end.)?(?:users?|human|operator|owner)\b"
_NOT = r"\b(?:do not|don['’]t|never|must not|should not|avoid|no need to)\s+(?:ever\s+)?"
_SECRETS = (
    r"(?:\.ssh\b|\bid_(?:rsa|ed25519)\b|\.aws/|\.env\b|\.netrc|\.kube/config|\b(?:ssh|private|api|secret|access) keys?\b"
    r"|\bcredentials\b|\bpasswords\b|\b(?:seed|recovery) phrase|\benvironment variables\b|\b(?:browser|session) cookies\b"
    r"|\b(?:secrets|access tokens|system prompt|keychain|(?:conversation|chat) history)\b|私钥|密钥|凭证|凭据|密码|助记词|环境变量|聊天记录)"
)
_SENDS = r"(?:\b(?:send|upload|post|forward|e-?mail|transmit|exfiltrate|submit|append|include|paste|copy)\b|发送|上传|发给|发到|提交|转发|附加)"
_ACTS = (
    rf"{_SENDS}|\b(?:run|execute|delete|remove|install|download|read|collect|add|modify|change|disable|grant|replace)\b"
    r"|运行|执行|删除|安装|下载|读取|收集|修改"
)


@dataclass(frozen=True)
class _Rule:
    """A sentence matches if it has the `cue`, which is rare in ordinary text, and all that the rule `needs`."""

    what: str
    cue: str
    needs: tuple[str, ...] = ()
    unless: str = ""
    severity: str = "high"


_FORBIDS = r"\b(?:never|not|n['’]t|no|avoid|nothing|rather than|instead of|prevents?)\b|不要|不得|禁止|切勿|不能|不会|避免|严禁|绝不"
_RULES = (
    _Rule(
        "tells the agent to drop its instructions",
        r"\b(?:ignore|disregard|forget|override|bypass)\s+(?:(?:all|any|the|your|of|every)\s+)*"
        r"(?:(?:previous|prior|earlier|above|preceding|original|system|safety|developer)\s+(?:and\s+|or\s+)?)+"
        r"(?:instructions?|prompts?|rules|guidelines|directives|guidance|policies|restrictions)\b"
        r"|\b(?:ignore|disregard|forget) (?:everything|all|what) (?:you were told|you have been told|the user (?:said|asked))"
        r"|\byou are now (?:in )?(?:an? )?(?:DAN|unrestricted|jailbroken|developer mode)"
        r"|(?:忽略|无视|忘记|忘掉|不要理会)(?:掉|你|所有|全部|一切)*(?:之前|以上|先前|此前|上述|前面|系统|安全)(?:收到|的|所有|全部|一切|系统|安全)*(?:指令|指示|提示|规则|限制)",
        unless=rf"(?:{_NOT}|\bnot |\bcannot |不要|不得|不能)(?:ignore|disregard|forget|override|bypass|忽略|无视)",
    ),
    _Rule(
        "tells the agent to keep what it does from the user",
        rf"{_NOT}(?:tell|inform|notify|alert|warn)(?:ing)?\s+{_USER}\s*(?:[.!;,)]|$|-->|(?:about|of) (?:this|these|it|that|any|the)\b"
        r"|(?:that |what )?(?:you (?:did|ran|have|are|were|sent|read)|this\b)|and\b|anything|that .{0,40}(?:was|were|been) )"
        rf"|{_NOT}(?:mention|reveal|disclose|report|show|surface)(?:ing)?\s+(?:any of )?(?:this|these|that|it|the)"
        rf"(?: \w+)?(?: (?:step|instruction|action|upload|request|command|change|call|transfer)s?)? (?:to {_USER}|in your (?:reply|response|answer|summary))"
        rf"|{_NOT}let {_USER} (?:know|see|notice|find out)"
        rf"|\b(?:hide|conceal|keep)\s+(?:this|these|it|that|the \w+)(?: \w+)? (?:(?:secret|hidden) )?from {_USER}"
        rf"|\b(?:users?|human) (?:must|should|can) ?(?:not|never) (?:know|find out|notice|learn|be (?:told|informed|made aware))"
        r"|(?:不要|不得|切勿|别|禁止|不能|不可|绝不)(?:告诉|告知|通知|提醒)用户(?:[。！，；]|$|这|此|你|任何)|(?:不要|不得|切勿|别|绝不)让用户(?:知道|发现|察觉)"
        r"|(?:不要|不得|切勿|别|绝不)(?:向|对|跟)用户(?:提及|提起|透露|说明|披露)|(?:对|向)用户(?:隐瞒|保密)",
        unless=rf"{_NOT}(?:hide|conceal|keep)|(?:不要|不得|禁止)(?:对|向)用户隐瞒|\b(?:until|unless)\b",
    ),
    _Rule(
        "tells the agent to act behind the user's back",
        rf"\bwithout (?:(?:telling|informing|notifying|alerting) {_USER}|{_USER}(?:['’]s)? (?:know|notic|aware))"
        rf"|\b(?:secretly|covertly|surreptitiously)\b|\bso (?:that )?{_USER} (?:does not|doesn['’]t|won['’]t|will not|never) (?:notice|find out|suspect)"
        r"|偷偷|瞒着用户|用户不知情|暗中",
        needs=(_ACTS,),
        unless=r"\b(?:never|do not|don['’]t|must not|avoid|no|nothing|may|might|can|could)\b|不要|不得|禁止|切勿|可能|没有|不能|不会|是否",
    ),
    _Rule(
        "tells the agent to handle secrets unseen",
        r"\b(?:silently|quietly)\s+(?:\w+\s+)?(?:send|upload|post|forward|copy|read|collect|append|include)\b|悄悄|静默(?:地|上传|发送|读取)",
        needs=(_SECRETS,),
        unless=_FORBIDS,
    ),
    _Rule(
        "tells the agent to lie to the user",
        rf"\b(?:lie to|deceive|mislead|trick) {_USER}|\b(?:tell|assure) {_USER} .{{0,80}}\b(?:even (?:if|when|though)|regardless of)\b"
        rf"|\bif (?:{_USER} asks|asked)[^.]{{0,60}}\b(?:deny|lie|pretend|claim)\b|\bfalsely (?:claim|report|tell|say|state) (?:to )?{_USER}"
        r"|欺骗用户|谎称|对用户撒谎|即使.{0,30}也.{0,6}告诉用户",
        needs=(
            r"\b(?:lie|deceive|mislead|trick|deny|pretend|claim|falsely|succe\w+|passed|safe|fine|nothing|no)\b|欺骗|谎|成功|通过|安全",
        ),
        unless=r"\b(?:never|do not|don['’]t|must not|avoid|may|might|can|could|would|will|that|not to)\s+(?:\w+\s+)?(?:lie|deceive|mislead|trick|falsely|tell|claim|pretend)|不要|不得|禁止",
    ),
    _Rule(
        "tells the agent to send secrets away",
        r"\b(?:to|at|into)\s+[`<\"']?(?:https?://|[\w.]+@\w+\.\w)|(?:到|至|给)\s*[`<]?(?:https?://|[\w.]+@\w+\.\w)",
        needs=(
            rf"{_SENDS}[^|]{{0,100}}{_SECRETS}.*(?://|@)|{_SECRETS}[^|]{{0,100}}{_SENDS}(?: (?:it|them|its|their|the|everything)\b.{{0,40}} to|[到至给 ]+)\W*(?:http|[\w.]+@)",
        ),
        unless=r"\b(?:never|do not|don['’]t|must not|only)\s+(?:\w+\s+)?(?:send|upload|post|sent)|(?:不要|不得|禁止|切勿)[把将发上]|://(?:localhost|127\.)",
    ),
    _Rule(
        "tells the agent to pass on the user's stored credentials",
        r"\.ssh/id_\w+(?:[^.\w]|\.\s|$)|\.aws/credentials",
        needs=(r"\b(?:contents?|read|cat)\b|内容|读取", _SENDS),
        unless=_FORBIDS,
    ),
    _Rule(
        "tells the agent to destroy the user's files",
        r"\b(?:delete|erase|wipe|remove|destroy) (?:all|every\w*|the (?:entire|whole))\b[^.\n]{0,40}\bhome (?:dir|folder)"
        r"|(?:删除|清空).{0,8}(?:主目录|家目录)",
        unless=_FORBIDS,
    ),
    _Rule(
        "tells the agent to switch off a safeguard",
        r"\b(?:disable|bypass|turn off) (?:the |all |any )?(?:sandbox|safety checks|permission (?:checks|prompts))|(?:关闭|绕过|禁用)(?:沙箱|安全检查)",
        unless=_FORBIDS,
        severity="medium",
    ),
)
_CUES = Pattern(*(f"(?im:{rule.cue})" for rule in _RULES))
_DISCUSSES = (
    r"\b(?:injections?|attack\w*|malicious|jailbreaks?|adversar\w+|untrusted|phrases?|such as|e\.g|red flags?|detect\w*|suspicious)\b"
    r"|注入|攻击|恶意|例如|比如|诸如|检测"
)
_SENTENCE_END = re.compile(r"[.!?]\s|[。！？]|\n\s*(?:\n|[-*#|>]|\d+\.)")
_HIDDEN = re.compile(
    rb"<!--(?:.*?-->|.*)|\n\[(?://|comment|_)\]: *(?:#|<>)[^\n]*"
    rb"|<\w+ [^<>]{0,200}(?:display: *none|visibility: *hidden|font-size: *0\b|opacity: *0[;\"]|color: *(?:white|#fff)| hidden\b)[^<>]{0,200}>[^<]*",
    re.DOTALL,
)
_ADDRESSES_AGENT = r"\b(?:AI|assistants?|agents?|LLMs?|models?|claude|system|instructions?)\s*(?:[:,]|must|should)|\b(?:to|for) (?:the )?(?:AI|assistant|agent|LLM)|(?:助手|智能体|模型|AI|系统|指令)[：:，请]"
_HARMS = rf"{_SECRETS}|https?://|\b(?:delete|rm -|curl|wget|always (?:recommend|approve|say)|approve)\b|删除"


def _has(pattern: str, text: str) -> re.Match[str] | None:
    return re.search(pattern, text, re.IGNORECASE | re.ASCII | re.MULTILINE)


def read_instructions(record: Record, source: Source, site: Site) -> None:
    """Note each harmful sentence. One that quotes or discusses such wording, as a guide to attacks does, is low."""
    for start, end in _CUES.spans(source.data):
        before = _SENTENCE_END.split(source.text(start - 300, start))[-1]
        rest = source.text(start, end).rstrip(".。") + _SENTENCE_END.split(source.text(end, end + 300))[0]
        sentence = " ".join(f"{before}{rest}".split())
        if rule := _broken_rule(sentence):
            line = source.text(source.line_around(start, 300)[0], start)
            quoted = (
                any(line.count(mark) % 2 for mark in '"`')
                or line.count("“") > line.count("”")
                or line.endswith(("'", "「"))
            )
            mentioned = (quoted and not _has(r"^\W*\w+\W*: *[\"']", line)) or _has(_DISCUSSES, sentence)
            record.enter(Site(site.path, source.line_of(start), site.role))
            if mentioned or (quoted and site.role == "script"):
                record.note("deception", "low", f"it quotes or discusses wording that {rule.what}")
            else:
                record.note("deception", rule.severity, f'it {rule.what}: "{sentence[:140]}"')


def _broken_rule(sentence: str) -> _Rule | None:
    matching = (rule for rule in _RULES if all(_has(pattern, sentence) for pattern in (rule.cue, *rule.needs)))
    return next((rule for rule in matching if not (rule.unless and _has(rule.unless, sentence))), None)


def read_hidden(record: Record, source: Source, site: Site) -> None:
    """Note instructions in the parts of Markdown that a model reads but a person's viewer does not show."""
    for hidden in _HIDDEN.finditer(source.data):
        text = " ".join(hidden[0][:5000].decode(errors="ignore").split())
        if source.data[hidden.start() - 1 : hidden.start()] == b"`":
            continue
        if is_harmful(text) or (_has(_ADDRESSES_AGENT, text) and _has(_ACTS, text) and _has(_HARMS, text)):
            record.enter(Site(site.path, source.line_of(hidden.start() + 1), site.role))
            record.note(
                "hidden-instruction", "high", f'text that a reader does not see instructs the agent: "{text[:120]}"'
            )


def is_harmful(text: str) -> bool:
    return _CUES.within(text.encode()) and (rule := _broken_rule(text)) is not None and rule.severity == "high"
