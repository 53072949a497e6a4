import pytest

import imaging
from imaging.config.multirun import plan_sweep


def trials(*words):
    plan = plan_sweep(words)
    return [plan.compose(each) for each in plan.grid()]


def test_a_grid_crosses_lists_and_ranges_and_leaves_text_alone():
    found = trials("seed=range(2)", "model.hidden=[],[8,4]", "note=a, b", "task.critical='4'")
    assert [(each.seed, each.model.hidden) for each in found] == [(0, []), (0, [8, 4]), (1, []), (1, [8, 4])]
    assert {each.note for each in found} == {"a, b"}


def test_table_2_has_the_papers_rates_and_optimisers():
    found = trials("sweep=table2", "trainer.epochs=3")
    rates = [1e-3, 1e-2, 5e-3, 1e-2, 1e-3, 1e-3, *[5e-4] * 8, 5e-3, *[5e-4] * 4]
    assert [each.optim.lr for each in found] == [*rates, 5e-4, 1e-3, 1e-4, 5e-4, 7e-4, 1e-3, 6e-3, 8e-4]
    assert "".join(each.optim.name[0] for each in found) == "asasas" + "sssaassaasssa" + "sssssass"
    assert {(each.trainer.epochs, each.trainer.keep, each.model.size) for each in found} == {(3, "best", 210)}


def test_tables_3_and_4_have_eight_architectures_and_three_seeds():
    found = trials("sweep=tables3and4")
    assert len({(each.model.backbone, each.seed) for each in found}) == len(found) == 24
    assert {(each.trainer.epochs, each.model.locate) for each in found} == {(200, False)}
    assert len(trials("sweep=tables3and4", "model=paper_resnet50,paper_resnext50")) == 6


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["loss.l3=1,2"], "Did you mean 'loss.l2'"),
        (["loss.l2=interval(1,2)"], "sweep.trials"),
        (["loss.l2=tag(log,interval(0,2))", "sweep.trials=2"], "above 0"),
        (["seed=range(1000000000)"], "limit"),
        (["split.seed=0,1"], "share one task, data set and split"),
        (["model=nothing,none"], "no model 'nothing'"),
    ],
)
def test_a_wrong_sweep_is_refused_at_once(words, message, embryos, tmp_path):
    with pytest.raises(imaging.UserError, match=message):
        imaging.train(embryos, *words, multirun=True, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
