"""What a finding's text says: its terms, the code it names, and the kinds of defect it means."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator

STEM_LETTERS = 5  # with no grammar at hand, the start of a word stands for all its forms

_HAN = "\u3005\u3400-\u9fff\U00020000-\U0002ffff"
_HIRAGANA, _KATAKANA, _HANGUL = "\u3041-\u309f", "\u30a1-\u30fa\u30fc", "\uac00-\ud7a3"
_SOUTHEAST_ASIAN = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Burmese, Khmer
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # their vowel signs are not letters to `\w`
_SCRIPTS = (_HAN, _HIRAGANA, _KATAKANA, _HANGUL, _SOUTHEAST_ASIAN, _INDIC)
# These are compiled on first use: the wide ranges are slow to compile, and English needs none.
_RUN = "|".join(f"([{script}]+)" for script in _SCRIPTS)
# Japanese marks the subject of a sentence, which two complaints about one line share.
_JAPANESE_SUBJECT = r"^[^、。はが]{1,16}[はが]"

_FILLER = re.compile(
    "a|about|after|all|also|an|and|any|are|as|at|be|because|been|before|being|both|but|by|can"
    "|cause|causes|causing|code|could|do|does|doesn|don|each|for|from|had|has|have|here|how|if|in"
    "|instead|into|is|isn|it|its|like|line|lines|may|might|more|must|need|needs|no|not|now|of|on"
    "|once|only|or|other|potential|potentially|rather|same|should|since|so|some|still|such|than"
    "|that|the|their|them|then|there|these|they|this|those|to|use|used|uses|using|via|was|were"
    "|what|when|where|whether|which|while|who|will|with|without|won|would"
)
# In other languages: words of grammar, and words that any complaint about code may use.
_FOREIGN_FILLER = frozenset(
    """
    aber als auch auf aus bei beim das dass dem den der des diese dieser dieses durch ein eine
    einem einen einer für hier ist kann kein keine nicht nie oder ohne sich sind sodass und von
    wenn werden wird zu zum zur die im mit fehlt datei funktion fehler wert
    al como con cuando de del el en es esta este está la las lo los para pero por porque puede que
    se si sin una un nunca falta archivo función valor
    au aux avec ce cette dans du est et il le les ne pas peut pour qui quand sans sont sur une
    jamais fichier fonction erreur valeur
    ao com da dos em não pode quando sem um uma na arquivo função erro
    che della di non può senza viene het een niet wordt van voor geen
    dan ini tidak yang untuk dengan bir bu için ve nie się jest không của được các
    без будет быть в для если и из или к как может на не нет никогда по при с так то что это
    этот эта здесь файл файла функция функции ошибка ошибку значение запрос запроса
    في من على لا إلى أن هذا هذه का की के को में है हैं से नहीं और पर यह
    """.split()  # noqa: SIM905
)
_UNSPACED_FILLER = (
    "可能性|場合|発生|必要|問題|使用|処理|関数|変数|引数|結果|原因|行[わうっ]|呼び出|"
    "エラー|ファイル|コード|メソッド|データ|リクエスト|チェック|"
    "可能|没有|沒有|导致|導致|这里|这个|应该|需要|存在|问题|函数|变量|参数|文件|代码|错误|如果|进行|"
    "[的了是在会會被和与未不时]|"
    "있습니다|없습니다|않습니다|합니다|됩니다|입니다|습니다|발생|경우|함수|파일|오류|않[아고으]|있[어으]|"
    "ไม่|การ|ความ|ทำให้|อาจ|เมื่อ|ที่|ได้|และ|ของ|เป็น|ถูก|ไฟล์|ฟังก์ชัน"
)
# Any complaint about a piece of code may use these, so they do not tell one from another.
_SCENERY = (
    "add argument call check class command data endpoint error field file function handle handler "
    "input list loop method missing never new object parameter query request result return value "
    "variable"
)
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_ENDING = re.compile(r"(?<=\w{3})(ations?|ions?|ing|ed|ies|es|ly|(?<!s)s)$")
_SUBJECT = re.compile(
    r"^(?:The|This|These|An?) (?:\w+ \w+(?= (?:is|are|has|have|does|should|lacks|for)\b)|\w+)"
)
_CODE = re.compile(r"`[^`\n]+`|\b\w+(?:[._]\w+)+|\b[a-z]+[A-Z]\w*|\b\w+(?=\()")

# Reviewers describe one defect in words that share nothing ("SQL injection", "concatenated into
# the query"). Each pattern lists the usual ways to say one kind, from the start of a word.
_KINDS = {
    "injection": r"inject|sqli\b|xss|cross.site script|unescaped|escap(e|ed|ing)\b|(un)?saniti[sz]"
    r"|parameteri[sz]|(interpolat|concatenat|splic|formatt|past)\w* .{0,40}\b(sql|query|shell"
    r"|command|statement|html)|arbitrary (sql|code|command|script)|(code|command) execution"
    r"|(run|execute)s? (\w+ )?(commands|code|sql)|string (concatenat|format|interpolat)|shell=true"
    r"|(bind|bound) (the )?(value|param)|prepared statement|deseriali[sz]|unpickl",
    "forged request": r"ssrf|internal (host|network|service|address)|server.side request",
    "csrf": r"csrf|cross.site request|samesite",
    "redirect": r"open redirect|phishing",
    "cookie": r"httponly|secure (flag|attribute)",
    "transport": r"tls\b|ssl\b|certificate|man.in.the.middle|mitm|intercept|plain http",
    "guessable": r"predict|guess|entropy|(insecure|weak) random|cryptographically",
    "expiry": r"expir|ttl\b|stale|invalidat|valid forever|out.?dated",
    "validation": r"(un)?validat|negative (\w+ )?(amount|value|number|quantit)|malformed",
    "traversal": r"traversal|outside (of )?the \w* ?(directory|folder|root)|arbitrary (file|path)",
    "access": r"(un)?authori[sz]|(un)?authenticat|permission|access control|idor\b|privilege"
    r"|ownership|any (logged.in |signed.in )?(user|caller) can|(another|other) user",
    "secret": r"secret|credential|(hard.?coded|committed) .{0,20}\b(key|token|password)"
    r"|(key|token|password) .{0,20}\b(hard.?coded|committed|in (the )?source)",
    "exposure": r"(password|token|card|pii|personal|sensitive)\w* .{0,40}\blog(s|ged)?\b"
    r"|log(s|ged|ging) .{0,30}\b(password|token|card|pii|personal|sensitive)",
    "crypto": r"md5|sha-?1\b|(un)?salt|weak (hash|cipher)|bcrypt|brute.forc",
    "timing": r"timing|constant.time",
    "null": r"null\b|nullpointer|nil\b|none\b|nonetype|undefined\b|npe\b|dereferenc",
    "race": r"race\b|racy|concurrent|(non.?)?atomic|thread.safe|simultaneous|toctou|lost update"
    r"|(un)?synchroni[sz]|two (threads|requests|workers)",
    "await": r"(un)?await|fire.and.forget|floating promise",
    "leak": r"(never|not) (be )?(closed|released|freed)|unclosed|(stays?|left) open"
    r"|(resource|memory|handle|descriptor|connection)s? leak|leaks? (an? |the )?(\w+ )?(handle"
    r"|descriptor|connection|socket|memory)",
    "bounds": r"off.by.one|out.of.(range|bounds)|indexerror|past the end"
    r"|one (\w+ )?too (many|few|far)|(last|final|first) \w+ is (skipped|dropped|missed|never)"
    r"|(skip|drop|misse)s the (last|first)",
    "zero": r"zerodivision|divi\w+ by zero",
    "swallowed": r"swallow|(bare|broad|empty) (except|catch)|(error|exception|failure)s? .{0,30}"
    r"\b(ignored|discarded|hidden|unnoticed|suppressed)|(hide|ignore|discard|suppresse)s .{0,20}"
    r"\b(error|exception|failure)",
    "timeout": r"time.?out|hangs?\b|(block|wait)s? (forever|indefinitely)",
    "repeated work": r"n\+1|quadratic|round.trip|(quer|request|call)\w* (per|for each|for every)\b"
    r"|(each|every) .{0,40}\b(separate|own|another) .{0,20}(quer|lookup|request|call)|in bulk",
    "blocking": r"event loop|blocking\b|synchronous",
    "endless": r"(infinite|endless)\w* (loop|recurs|retr)|(loop|retrie|spin|recurse)s forever"
    r"|never (terminates|ends|exits)",
    "repeat": r"idempoten|twice|double.(charg|count|submi)",
    "transaction": r"transaction|roll(s|ed)? ?back|partial(ly)? (writ|updat|appli)",
    "shared state": r"mutable default|(shared|accumulate|persist)s? (between|across)",
    "index": r"(no|missing|without an?|add an?) index|unindexed|(table|sequential) scan",
    "encoding": r"encoding|utf.?8|unicode|charset",
    "overflow": r"overflow|wraps? around",
    "unbounded": r"unbounded|without (a )?(limit|bound)|never evict|grows? (forever|indefinitely)"
    r"|(no|missing) (\w+ )?(limit|pagination)|(out of|into|exhausts?) memory|memory (use|grow)",
    "rounding": r"float(s|ing.point)?\b|rounding|precision",
    "time zone": r"time.?zone|utc\b|naive date|local time|daylight",
    "untested": r"untested|coverage|(no|missing|lacks?|add|without) (\w+ ){0,2}tests?\b",
    "unused": r"unused|never (used|read|called)|dead code|unreachable",
    "constant": r"magic (number|string|value)|named constant",
    "duplication": r"duplicat\w+ (code|logic)|copy.past|copied from",
    "typing": r"type (hint|annotation)|untyped",
    "naming": r"naming|renam|typo|misspel",
    "documentation": r"docstring|(un)?document(ed|ation)",
}
# More ways to say these kinds of defect, in Japanese, Chinese, Korean, Russian, German,
# Spanish, Portuguese and French. They match anywhere in a word.
_FOREIGN_KINDS = {
    "injection": "インジェクション|エスケープ|サニタイズ|プレースホルダ|注入|转义|인젝션|инъекц"
    "|injektion|inyecci|injeç",
    "access": "認可|認証|権限|权限|鉴权|授权|권한|авториз|прав.? доступа|berechtigung|autori[sz]a",
    "secret": "秘密鍵|認証情報|密钥|凭据|비밀 ?키|секрет|zugangsdaten|credencia",
    "race": "競合|排他|竞态|竞争|并发|경쟁|동시성|гонк|wettlauf|carrera|corrida",
    "leak": "リーク|閉じ(られ)?(てい)?[なまず忘]|クローズ|解放され|(资源|内存|句柄)泄[漏露]"
    "|[未没不].{0,2}关闭|누수|닫[지히]|не закры|(nie|nicht) geschlossen|se cierra|fechad|fermé",
    "bounds": "範囲外|オフバイワン|越界|범위를 벗어|за границ|за предел|fuera de rango"
    "|hors limites",
    "zero": "(ゼロ|0|零) ?(除算|で ?[割除])|除以 ?[零0]|除零|0 ?으로 나[누눌눗]"
    "|на н[оу]ль|durch null|(por|entre) [cz]ero|par zéro",
    "swallowed": "握りつぶ|握り潰|吞掉|проглат|verschluckt",
    "timeout": "タイムアウト|超时|타임아웃|тайм-?аут|zeitüberschreitung|tiempo de espera",
    "endless": "無限ループ|死循环|无限循环|무한 ?루프"
    "|бесконечн|endlosschleife|(bucle|loop) infinit",
    "encoding": "文字コード|エンコーディング|文字化け|字符编码|乱码|인코딩"
    "|кодировк|kodierung|encodage",
    "rounding": "丸め|浮動小数|浮点|舍入|부동 ?소수|округл|rundung|redonde|arredond|arrondi",
    "time zone": "タイムゾーン|时区|시간대|часов.{2,3} пояс|zeitzone|zona horaria|fuseau",
    "untested": "テスト(が|は|も)(な|あり|不足|存在し)|(缺少|没有).{0,4}测试|테스트가 없|нет тест"
    "|keine? tests?|(sin|hay) pruebas|sem testes?|aucun test",
    "unused": "未使用|使われてい|사용되지 않|не использу|unbenutzt|inutilisé",
}
# One line can have these faults once for each name on it.
KINDS_PER_NAME = frozenset({"null", "unused", "naming"})
_KIND_PATTERNS = {kind: re.compile(rf"\b(?:{ways})") for kind, ways in _KINDS.items()}


def _stem(word: str) -> str:
    if not word.isascii():
        return re.sub("(?<=...)[аеиоуыэюяйь]+$", "", word[:STEM_LETTERS])
    word = _ENDING.sub("", word)
    return word.rstrip("ey") if len(word) > 3 else word


def terms(text: str) -> Counter[str]:
    """Stemmed words. An identifier counts whole and by its parts, however it is cased."""
    text, unspaced = _split_scripts(_spaced(text))
    found = Counter(unspaced)
    for word in re.findall(r"\w+", text):
        parts = [part.lower() for part in _PART.findall(word)]
        if len(parts) > 1:
            found["".join(parts)] += 1
        found.update(_stem(p) for p in parts if len(p) > 1 and not _is_filler(p))
    return found


def _is_filler(word: str) -> bool:
    return bool(_FILLER.fullmatch(word)) or word in _FOREIGN_FILLER


def _prose(text: str) -> str:
    return _CODE.sub(" ", _spaced(text))


def is_english(text: str) -> bool:
    words = re.findall(r"[^\W\d_]+", _prose(text).lower())
    return all(map(str.isascii, words)) and len(_FOREIGN_FILLER.intersection(words)) < 2


def complaint(text: str, quote: str) -> frozenset[str]:
    """The terms that say what is wrong, without the sentence's subject and the code it names."""
    prose = re.sub(_JAPANESE_SUBJECT, "", _SUBJECT.sub("", _prose(text)))
    return frozenset(terms(prose).keys() - terms(f"{quote} {_SCENERY}").keys())


def names(text: str) -> frozenset[str]:
    """The terms of the code that the text names."""
    return frozenset(terms(" ".join(_CODE.findall(_spaced(text)))))


def kinds(text: str) -> frozenset[str]:
    lowered = _spaced(text).lower()
    found = frozenset(kind for kind, ways in _KIND_PATTERNS.items() if ways.search(lowered))
    foreign = {} if is_english(text) else _FOREIGN_KINDS
    return found | {kind for kind, ways in foreign.items() if re.search(ways, lowered)}


def _spaced(text: str) -> str:
    """With a space between Latin letters and the scripts that write none, so that `\\b` works."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKC", text)
    scripts = "".join(_SCRIPTS)
    return re.sub(f"(?<=[!-~])(?=[{scripts}])|(?<=[{scripts}])(?=[!-~])", " ", text)


def _split_scripts(text: str) -> tuple[str, list[str]]:
    """The text that spaces divide into words, and the terms of all the rest."""
    if text.isascii():
        return text, []
    runs = re.finditer(_RUN, re.sub(_UNSPACED_FILLER, " ", text))
    return re.sub(_RUN, " ", text), [term for run in runs for term in _terms_of(run)]


def _terms_of(run: re.Match[str]) -> Iterator[str]:
    """Where nothing marks the end of a word, overlapping pieces of a word's length stand in."""
    han, _grammar, katakana, hangul, southeast_asian, indic = run.groups()
    if han:
        yield from _pieces(han, 2)
    elif katakana:
        yield katakana.rstrip("\u30fc")  # a loan word, whose last long vowel is a matter of taste
    elif hangul and len(hangul) > 1:
        yield hangul[:2]  # the endings follow the stem without a space
    elif southeast_asian and len(southeast_asian) > 2:
        yield from _pieces(southeast_asian, 4)
    elif indic and indic not in _FOREIGN_FILLER:
        yield indic[:STEM_LETTERS]


def _pieces(run: str, size: int) -> Iterator[str]:
    return (run[at : at + size] for at in range(max(1, len(run) - size + 1)))
