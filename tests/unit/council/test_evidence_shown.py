from council_bot.council.material import for_the_verifier
from council_bot.domain.finding import Claim, Finding, Proof


def test_the_verifier_reads_each_claim_of_a_merged_finding_once():
    said = {"severity": "critical", "category": "bug", "confidence": 0.9}
    claims = [
        Claim(id="F-000001", member="coder", content="It divides by zero.", **said),
        Claim(id="F-000002", member="auditor", content="It shows the total to anyone.", **said),
        Claim(
            id="F-000003",
            member="tester",
            content="No test has an empty cart.",
            place="test_cart.py:3",
            **said | {"severity": "warning"},
        ),
    ]
    merged = Finding(
        id="F-000001",
        content=claims[0].content,
        suggestion="Return 0 for an empty cart.",
        members=["coder"],
        claims=claims,
        **said,
    )
    shown = for_the_verifier([merged])
    assert [shown.count(claim.content) for claim in claims] == [1, 1, 1]
    assert merged.suggestion in shown


def test_the_verifier_reads_a_proof_that_several_members_wrote_once():
    proof = Proof(command="python check.py", files={"check.py": "mean([])"})
    said = {"severity": "warning", "category": "bug", "confidence": 0.9, "members": ["coder"]}
    concerns = [Finding(id=f"F-00000{n}", content=f"{n}", proof=proof, **said) for n in range(4)]
    assert for_the_verifier(concerns).count("mean([])") == 1
