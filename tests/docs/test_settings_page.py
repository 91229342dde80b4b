from scripts.settings_page import PAGE, generated


def test_the_page_is_that_of_the_definitions():
    assert PAGE.read_text() == generated(), "run python -m scripts.settings_page"
