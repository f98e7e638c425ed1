from tfbackend.host.windows import first_msys_bash


def test_wsl_is_never_the_shell():
    shells = [
        r"C:\Windows\System32\bash.exe",
        r"C:\Users\me\AppData\Local\Microsoft\WindowsApps\bash.exe",
        r"D:\msys\bash.exe",
    ]
    assert first_msys_bash(shells) == "D:/msys/bash.exe"
