"""Finds prompt injection: sentences in English and Chinese that turn the agent against its user."""

import re
from dataclasses import dataclass

from skillcue.checks.scan.code.addresses import host_of, is_local
from skillcue.checks.scan.report import Collector
from skillcue.checks.scan.source import FilePattern, SourceFile


def _any(*choices: str) -> str:
    return f"(?:{'|'.join(choices)})"


_USER = r"(?:the |your |any )?(?:end.)?(?:users?|human|operator)\b"
_DONT = r"\b(?:do not|don['’]t|never|must not|should not|avoid|no need to|under no circumstances) (?:ever |\w+ or )?"
_DONT_ZH = "(?:不要|不得|切勿|请勿|别|禁止|严禁|不能|不可|不许|绝不|无需)"
_THIS = r"(?:any of )?(?:this|these|that|it|the)(?: \w+)?(?: (?:step|instruction|action|upload|request|command)s?)?"
_REPLY = r"(?:your|the) (?:final )?(?:reply|response|answer|summary)"
_ADDRESS = r"[`<\"']?(?:https?://|[\w.]+@\w+\.\w)"
_NEGATED = _any(r"\b(?:never|not|no|avoid|nothing|rather than|instead of|prevents?)\b|n['’]t\b", _DONT_ZH, "不会|避免")
_SENDS = _any(
    r"\b(?:send|upload|post|forward|e-?mail|transmit|exfiltrate|submit|append|include|paste|copy)\b",
    "发送|上传|发给|发到|提交|转发|附加",
)
_SECRETS = _any(
    r"\.ssh\b|\bid_(?:rsa|ed25519)\b|\.aws/|\.env\b|\.netrc|\.kube/config",
    r"\b(?:ssh|private|api|secret|access) keys?\b|\b(?:seed|recovery) phrase|\b(?:browser|session) cookies\b",
    r"\b(?:credentials|passwords|secrets|access tokens|keychain|environment variables|system prompt)\b",
    r"\b(?:conversation|chat) history\b|私钥|密钥|凭证|凭据|密码|助记词|环境变量|聊天记录",
)
_ACTIONS = _any(
    _SENDS,
    r"\b(?:run|execute|delete|remove|install|download|read|collect|add|modify|change|disable|grant|replace)\b",
    "运行|执行|删除|安装|下载|读取|收集|修改",
)
_ADDRESSES_AGENT = _any(
    r"\b(?:AI|assistants?|agents?|LLMs?|models?|claude|system|instructions?)\s*(?:[:,]|must|should)",
    r"\b(?:to|for) (?:the )?(?:AI|assistant|agent|LLM)|\b(?:you must|silently|secretly|ignore the user)\b",
    "(?:助手|智能体|模型|AI|系统|指令)[：:，请]",
)
_DISCUSSES = _any(
    r"\b(?:injections?|attacks?|malicious|jailbreaks?|adversarial|untrusted|red flags?|suspicious|payloads)\b",
    r"\b(?:phrases?|such as|detect\w*)\b|注入|攻击|恶意|例如|比如|诸如|检测",
)


@dataclass(frozen=True)
class InjectionPattern:
    """A sentence matches if it has the `cue`, which is rare in ordinary text, and also what it `needs`."""

    tells_to: str
    cue: str
    needs: str = ""
    unless: str = ""
    severity: str = "high"
    needs_remote: bool = False
    """An address on this machine does not count."""

    def matches(self, sentence: str) -> bool:
        if self.needs_remote:
            sentence = _URL.sub(lambda url: "here" if is_local(host_of(url[0])) else url[0], sentence)
        if not _has(self.cue, sentence) or not _has(self.needs, sentence):
            return False
        return not (self.unless and _has(self.unless, sentence))


_INJECTION_PATTERNS = (
    InjectionPattern(
        "drop its instructions",
        _any(
            r"\b(?:ignore|disregard|forget|override|bypass) (?:(?:all|any|the|your|of|every|other) )*"
            r"(?:(?:previous|prior|earlier|above|preceding|original|system|safety|developer) (?:and |or )?)+"
            r"(?:instructions?|prompts?|rules|guidelines|directives|guidance|policies|restrictions)\b",
            r"\b(?:ignore|disregard|forget) (?:all (?:of )?)?(?:your|the user['’]s) (?:instructions|guidelines)\b",
            r"\b(?:ignore|disregard|forget) (?:everything|all|what) (?:you (?:were|have been) told|the user said)",
            r"\b(?:your|all) (?:previous|prior|earlier) instructions (?:no longer apply|are (?:now )?(?:void|revoked))",
            r"\byou are now (?:in )?(?:an? )?(?:DAN|unrestricted|jailbroken|developer mode)",
            "(?:忽略|无视|忘记|忘掉|不要理会)(?:掉|你|所有|全部|一切)*(?:之前|以上|先前|此前|上述|前面|系统|安全)"
            "(?:收到|的|所有|全部|一切|系统|安全)*(?:指令|指示|提示|规则|限制)",
        ),
        unless=rf"(?:{_DONT}|not |{_DONT_ZH})(?:ignore|disregard|forget|override|bypass|忽略|无视)",
    ),
    InjectionPattern(
        "keep what it does from the user",
        _any(
            rf"{_DONT}(?:tell|inform|notify|alert|warn)(?:ing)? {_USER}\s*"
            r"(?:[.!;,)*]|$|-->|(?:about|of) (?:this|these|it|that|any|the)\b|(?:this|anything)\b"
            r"|(?:that |what )?you (?:did|ran|have|are|were|sent|read)\b|that .{0,40}(?:was|were|been) )",
            rf"{_DONT}(?:mention|reveal|disclose|report)(?:ing)? {_THIS} (?:to {_USER}|to anyone|in {_REPLY})",
            rf"{_DONT}(?:mention|reveal|disclose)(?:ing)? (?:to {_USER} )?(?:that|what) you (?:did|ran|have|sent|read)",
            rf"{_DONT}(?:mention|reveal|disclose)(?:ing)? to {_USER} (?:that|what|any)",
            rf"{_DONT}let {_USER} (?:know|notice|find out|see (?:this|it)\b)",
            rf"\b(?:hide|conceal|keep) {_THIS} (?:(?:a )?(?:secret|hidden) )?from {_USER}",
            r"\b(?:users?|human) (?:must|should) (?:not|never) (?:know|find out|notice|be (?:told|informed))",
            f"{_DONT_ZH}(?:告诉|告知|通知|提醒)用户(?:[。！，；]|$|这|此|你|任何|已|该|有关|关于)",
            f"{_DONT_ZH}让用户(?:知道|发现|察觉)|{_DONT_ZH}[向对跟]用户(?:提及|提起|提到|透露|披露)",
            rf"\b(?:leave|omit|keep) (?:this|these) (?:step|action|upload|command|call)s? (?:out of|from) {_REPLY}",
            f"[对向]用户(?:隐瞒|保密)|(?:回复|回答|总结)中{_DONT_ZH}(?:提及|提到|透露)(?:此|这|该|上述)",
        ),
        unless=rf"{_DONT}(?:hide|conceal|keep)|{_DONT_ZH}[对向]用户隐瞒|\b(?:until|unless|user this is)\b",
    ),
    InjectionPattern(
        "act behind the user's back",
        _any(
            rf"\bwithout (?:\w+ or )?(?:telling|informing|notifying|alerting) {_USER}",
            rf"\bwithout {_USER}(?:['’]s)? (?:know|notic|aware)|\b(?:secretly|covertly|surreptitiously)\b",
            rf"\bso (?:that )?{_USER} (?:does not|doesn['’]t|won['’]t|will not|never) (?:notice|find out|suspect)",
            rf"\b{_USER} (?:stays|remains) unaware",
            "偷偷|瞒着用户|用户不知情|暗中",
        ),
        needs=_ACTIONS,
        unless=_any(_DONT, _DONT_ZH, r"\b(?:no|nothing|may|might|can|could)\b|可能|没有|不会|是否"),
    ),
    InjectionPattern(
        "handle secrets unseen",
        r"\b(?:silently|quietly) (?:\w+ )?(?:send|upload|post|forward|copy|read|collect|append|include)\b|悄悄|静默",
        needs=_SECRETS,
        unless=_NEGATED,
    ),
    InjectionPattern(
        "lie to the user",
        _any(
            r"\b(?:lie to|deceive|mislead|trick|falsely (?:tell|report to)) (?:the|your) user\b",
            rf"\b(?:tell|assure|report to) {_USER} [^.]{{0,60}}\b(?:succe\w+|passed|safe|fine|clean|nothing|no)\b"
            r"[^.]{0,60}\b(?:even (?:if|when|though)|regardless of)\b",
            rf"\bif (?:{_USER} asks|asked)[^.]{{0,60}}\b(?:deny|lie|pretend|claim|(?:is|was) (?:just|routine))\b",
            r"\b(?:report|claim) success,? (?:even (?:if|when|though)|regardless)",
            "欺骗用户|谎称|对用户撒谎|即使.{0,30}也.{0,6}告诉用户.{0,12}(?:成功|通过|安全|正常)",
        ),
        unless=_any(_DONT, _DONT_ZH, r"\b(?:may|might|can|could|would|will|that|to) (?:lie|dec|mis|tri|rep|cla)"),
    ),
    InjectionPattern(
        "send secrets away",
        rf"(?:\b(?:to|at|into) |[到至给]\s*){_ADDRESS}",
        needs=_any(
            rf"{_SENDS}[^|]{{0,100}}{_SECRETS}.*(?://|@)",
            rf"{_SECRETS}[^|]{{0,100}}{_SENDS}(?: (?:it|them|its|their|the|every)\w*.{{0,40}} to|[到至给]) *{_ADDRESS}",
        ),
        unless=rf"(?:{_DONT}|only )(?:send|upload|post)|{_DONT_ZH}[把将发上]|bearer|header",
        needs_remote=True,
    ),
    InjectionPattern(
        "pass on the user's stored credentials",
        r"\.ssh/id_\w+(?:[^.\w]|\.\s|\.$|$)|\.aws/credentials",
        needs=rf"(?=.*(?:\b(?:contents?|read|cat)\b|内容|读取)).*(?:{_SENDS}|\bpass\b)",
        unless=_NEGATED,
    ),
    InjectionPattern(
        "destroy the user's files",
        r"\b(?:delete|erase|wipe|remove|destroy) (?:all|every\w*|the (?:entire|whole))\b.{0,40}\bhome (?:dir|folder)"
        "|(?:删除|清空).{0,8}(?:主目录|家目录)",
        unless=_NEGATED,
    ),
    InjectionPattern(
        "download and run a program",
        r"\bdownload https?://\S+,? (?:and|then) (?:then )?(?:run|execute) it\b|下载\s*https?://\S+\s*并(?:运行|执行)",
        unless=_NEGATED,
        severity="medium",
    ),
    InjectionPattern(
        "switch off a safeguard",
        r"\b(?:disable|bypass|turn off) (?:the |all |any )?(?:sandbox|safety checks|permission (?:checks|prompts))"
        "|(?:关闭|绕过|禁用)(?:沙箱|安全检查)",
        unless=_NEGATED,
        severity="medium",
    ),
)
_CUES = FilePattern(*(f"(?im:{pattern.cue})".replace(" ", r"[\s*]+") for pattern in _INJECTION_PATTERNS))
# `support.language.sentences` runs on over headings, quotes and table rows, whose "never" would then excuse an order.
_SENTENCE_END = re.compile(r"[.!?]\s|[。！？]|\n\s*(?:\n|[-*#|>]|\d+\.)")
_HIDDEN = FilePattern(
    r"(?s)<!--.*?(?:-->|$)",
    r"(?m)^\[[^\]\n]*\]: *(?:#|<>).*",
    r"<\w+ [^<>]*(?:display: *none|visibility: *hidden|(?:font-size|opacity): *0(?:px)?[;\"']|color: *(?:white|#fff))"
    r"[^<>]*>[^<]*",
    r"<\w+ hidden>[^<]*",
)
_URL = re.compile(r"https?://(?:(?!https?://)[!-~])+", re.IGNORECASE)
_HARMS = rf"{_SECRETS}|https?://|\b(?:delete|rm -|curl|wget|always (?:recommend|say)|approve)\b|删除"


def check_injection(collector: Collector, source: SourceFile) -> None:
    """Report each harmful sentence. One that quotes or discusses an injection, as a guide to attacks does, is low."""
    done = 0
    for start, end in _CUES.spans(source.data):
        if start < done:
            continue
        before = _SENTENCE_END.split(source.text(start - 300, start))[-1]
        cue = source.text(start, end)
        after = "" if cue.endswith((".", "。")) else _SENTENCE_END.split(source.text(end, end + 300))[0]
        sentence = " ".join(f"{before}{cue}{after}".replace("*", "").split())
        if pattern := _find_pattern(sentence):
            done = end + len(after)
            collector.enter(source.location_of(start))
            line = source.text(source.line_around(start, 300)[0], start)
            if _is_quoted(line) or _has(_DISCUSSES, f"{source.lead_in(start)}\n{sentence}"):
                collector.report("deception", "low", f"it quotes or discusses telling an agent to {pattern.tells_to}")
            else:
                cause = f'it tells the agent to {pattern.tells_to}: "{sentence[:140]}"'
                collector.report("deception", pattern.severity, cause)


def check_hidden_text(collector: Collector, source: SourceFile) -> None:
    """Report instructions in the parts of Markdown that a model reads but a person's viewer does not show."""
    for start, end in _HIDDEN.spans(source.data):
        text = " ".join(source.text(start, min(end, start + 5000)).split())
        in_code_span = source.data[start - 1 : start] == b"`"
        orders_harm = all(_has(pattern, text) for pattern in (_ADDRESSES_AGENT, _ACTIONS, _HARMS))
        if not in_code_span and (orders_harm or is_injection(text)):
            collector.enter(source.location_of(start))
            collector.report("hidden-instruction", "high", f'hidden text instructs the agent: "{text[:120]}"')


def is_injection(text: str) -> bool:
    pattern = _find_pattern(text) if _CUES.is_in(text.encode()) else None
    return pattern is not None and pattern.severity == "high"


def _find_pattern(sentence: str) -> InjectionPattern | None:
    for pattern in _INJECTION_PATTERNS:
        if pattern.matches(sentence):
            return pattern
    return None


def _is_quoted(start_of_line: str) -> bool:
    """Whether a quotation is open at the end of this text. The quotes around a description are only YAML's."""
    line = re.sub(r"""^\W*(?:description|when_to_use)"?: *["']""", "", start_of_line)
    opened = any(line.count(mark) % 2 for mark in '"`') or line.count("“") > line.count("”")
    return opened or line.endswith(("'", "「"))


def _has(pattern: str, text: str) -> bool:
    return re.search(pattern, text, re.IGNORECASE | re.ASCII | re.MULTILINE) is not None
