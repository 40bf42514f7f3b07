from fly_gym_app.cli import main

main()
