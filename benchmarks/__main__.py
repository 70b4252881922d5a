"""Time every feature through Python and through a browser: python -m benchmarks"""

from benchmarks import browser, engine

if __name__ == "__main__":
    engine.main()
    browser.main()
