from tests.stress.test_window_stress import run_module_on_display


def test_window_scenarios_on_the_paths_of_a_graphics_card(tmp_path):
    scenarios = "tests/ui/graphics_card_scenarios.py"
    run_module_on_display("pytest", scenarios, f"--basetemp={tmp_path}", "-pno:cacheprovider")
