"""Text made of what Jira, a forge or a terminal would act on."""

from hypothesis import strategies as st

_PIECES = [
    *"{}[]()!*_-+^~?#|\\:;`<>&@$%/=.\"' \t\n\r\x1b\x07\x9b\u202e\u2066\u2028",
    *["a", "P", "d", "1", "é", "😀", "  ", "\n\n", "\r\n", "```", "~~~", "---", "1. ", "    "],
    *["{code}", "{noformat}", "{NoFormat}", "{color:red}", "{quote}", "{{", "}}", "h1. ", "bq. "],
    *["[~lead]", "!https://x.example/a.png!", "[a|https://x.example]", "(x)", ":)", ":D", "??"],
    *["@lead", "#12", "!3", "GH-4", "![a](https://x.example)", "[a]: /b", "www.x.example"],
    *["<img src=x>", "<!--", "</details>", "&#64;lead", "https://x.example", "mailto:a@x.example"],
    *["\n/merge\n", "/APPROVE", "\r/close", "/jira:ship", "\njira:iterate", "\x1b[2J", "F-1a2b3c"],
]

markup = st.lists(st.sampled_from(_PIECES), max_size=14).map("".join)
