from rig.checkout import add_step, member


def test_wheels_in_dist_are_not_fed_back(checkout):
    checkout.append("WORKSPACE", '# local_wheel_dist_folder = "dist"\n')
    checkout.write({"dist/tensorflow-1-py3-none-any.whl": "earlier", "dist/numpy-1-py3-none-any.whl": ""})
    add_step(checkout, f"cd {checkout.root}/dist && ls *.whl > $$OLDPWD/$@")
    assert member(checkout.build(), "minitf/step.txt") == "numpy-1-py3-none-any.whl\n"
    assert (checkout.root / "dist/tensorflow-1-py3-none-any.whl").read_text() == "earlier"
