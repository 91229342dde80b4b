import subprocess
import sys


def test_scoring_a_file_loads_no_scikit_learn():
    program = "import sys, sdgad_train.evaluation.backtest;sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
