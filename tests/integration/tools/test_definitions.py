import pytest

from council_bot.change.definitions import Outline
from council_bot.errors import Refused
from council_bot.llm.tools.files import UNPARSED
from council_bot.llm.tools.search import PARSED_FILES
from integrations.syntax import Parsers

SAMPLES = [
    (
        "a.py",
        "LIMIT = 3\nclass Cart:\n    @property\n    def total(self):\n        x = 1\n"
        "        return x\n",
        "LIMIT Cart Cart.total",
    ),
    (
        "a.js",
        "const LIMIT = 3;\nexport class Cart {\n  total() { const x = 1; }\n"
        "  on = () => 1;\n}\nconst add = (a) => a;\n"
        "Cart.prototype.pay = function () {};\nfunction* ids() {}\nconst o = {\n"
        "  go: function () {},\n};\nexport const Z = 1;\n",
        "LIMIT Cart Cart.total Cart.on add pay ids o o.go Z",
    ),
    (
        "a.ts",
        "interface Item {\n  cost(): number\n}\ntype Id = string;\nenum Kind { A }\n"
        "abstract class Cart {\n  total(): number { return 1; }\n on = () => 1;\n}\n"
        "namespace N {}\n",
        "Item Item.cost Id Kind Cart Cart.total Cart.on N",
    ),
    (
        "a.go",
        "package a\nconst Limit = 3\ntype Cart struct{}\n"
        "func (c *Cart) Total() int { var x = 1; return x }\nfunc Add() {}\n"
        "var V = 1\n",
        "Limit Cart Total Add V",
    ),
    (
        "A.java",
        "class Cart {\n  static int LIMIT = 1;\n  Cart() {}\n  @Override\n"
        "  int total() { return 1; }\n}\nrecord R() {}\n",
        "Cart Cart.LIMIT Cart.Cart Cart.total R",
    ),
    (
        "a.kt",
        "class Cart {\n  fun total(): Int { return 1 }\n}\nobject Shop {}\n"
        "fun String.add() = 1\ninterface I {}\nconst val L = 1\n",
        "Cart Cart.total Shop add I L",
    ),
    (
        "a.cs",
        "namespace S { class Cart {\n  public int Size { get; }\n"
        "  int Total() { return 1; }\n} }\n",
        "Cart Cart.Size Cart.Total",
    ),
    (
        "a.rs",
        "const LIMIT: u8 = 3;\nstruct Cart;\nimpl<T> Pay for Cart<T> {\n"
        "  fn total(&self) {}\n}\nmacro_rules! m { () => {} }\n",
        "LIMIT Cart Cart Cart.total m",
    ),
    (
        "a.rb",
        "LIMIT = 3\nmodule Shop\n class Cart\n  def total?\n  end\n  def self.make\n"
        "  end\n end\nend\n",
        "LIMIT Shop Shop.Cart Shop.Cart.total? Shop.Cart.make",
    ),
    (
        "a.php",
        "<?php\nclass Cart {\n  function total() {}\n}\nfunction add() {}\ntrait T {}\n",
        "Cart Cart.total add T",
    ),
    (
        "a.c",
        "#define LIMIT 3\nstruct cart { int a; };\n"
        "static char *add(struct cart *c) { return 0; }\ntypedef int id;\n",
        "LIMIT cart add id",
    ),
    (
        "a.cpp",
        "namespace s {\nclass Cart {\n  int size() { return 1; }\n  ~Cart() {}\n};\n"
        "int &Cart::total() { return 1; }\n}\n",
        "s s.Cart s.Cart.size s.Cart.~Cart s.total",
    ),
    (
        "a.tsx",
        "const Page = () => {\n  return <a />;\n};\ndescribe('x', () => {\n"
        "  const local = 1;\n});\n",
        "Page",
    ),
    (
        "a.swift",
        "public class Cart {\n  func total() -> Int {\n    return 1\n  }\n}\n",
        "Cart Cart.total",
    ),
    ("a.sh", "pay() {\n  echo\n}\n", "pay"),
]
CART = "class Cart:\n    @property\n    def total(self):\n        return 1\n"


@pytest.mark.parametrize(("path", "text", "names"), SAMPLES, ids=[row[0] for row in SAMPLES])
def test_each_language_has_its_definitions_found(path, text, names):
    outline = Outline(path, text.splitlines(), Parsers())
    assert [each.full_name for each in outline.definitions if each.name] == names.split()
    assert outline.is_parsed == (path not in ("a.swift", "a.sh"))


def test_an_outline_has_lines_and_says_when_it_is_a_guess(repo, tools):
    repo.commit({"a.py": CART, "a.lua": "local function pay(a)\n  return a\nend\n\nprint(1)\n"})
    call = tools()
    assert call("outline", path="a.py") == "1-4 | class Cart:\n2-4 |     def total(self):"
    assert call("outline", path="a.lua") == f"1-3 | local function pay(a)\n{UNPARSED}"


def test_a_symbol_has_its_definition_and_its_callers(repo, tools):
    repo.commit({"cart.py": CART, "pay.py": "def pay(cart):\n    return cart.total + subtotal\n"})
    repo.write({"cart.py": None})
    call = tools()
    has_one, defined, heading, used = call("find_symbol", name="Cart.total", side="base").split(
        "\n"
    )
    assert defined == "cart.py:2-4 Cart.total | def total(self):"
    assert used == "pay.py:2 in pay | return cart.total + subtotal"
    has_none, *rest = call("find_symbol", name="total").split("\n")
    assert has_none != has_one and rest == [heading, used]
    with pytest.raises(Refused, match="one name"):
        call("find_symbol", name="a + b")


def test_the_definition_is_found_behind_many_users(repo, tools):
    users = {f"a{n}.py": "from z import total\nprint(total())\n" for n in range(60)}
    repo.commit(users | {"z.py": "def total():\n    pass\n"})
    found = tools()("find_symbol", name="total")
    _, defined, limit, *_, left_out = found.split("\n")
    assert defined == "z.py:1-2 total | def total():" and f" {PARSED_FILES} " in limit
    assert "more files" in left_out
