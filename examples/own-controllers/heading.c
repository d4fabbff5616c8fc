/* A boat's heading loop in C, as limphome runs it. docs/controllers.md specifies the protocol.
 *
 *     cc -O2 -o heading heading.c
 *     limphome run boat.toml --set controller=exec:./heading
 *
 * On a microcontroller, keep `handle`, send its printf to the serial port, and call it for each line that arrives.
 */
#include <math.h>
#include <stdio.h>
#include <string.h>

static double kp, ki, kd, dt_s, integral;

static void reset(void) { kp = 4.0, ki = 0.3, kd = 4.0, integral = 0.0; }

static double clip(double value) { return value > 1.0 ? 1.0 : value < -1.0 ? -1.0 : value; }

static double control(double error_rad, double rate_radps) {
    integral = clip(integral + ki * error_rad * dt_s);
    return clip(kp * error_rad + integral - kd * rate_radps);
}

static void handle(const char *line) {
    long tick;
    int version;
    char name[64];
    double error_rad, rate_radps, value;

    if (sscanf(line, "tick %ld %lf %lf", &tick, &error_rad, &rate_radps) == 3) {
        if (isnan(error_rad) || isnan(rate_radps)) { /* a sensor is cut: leave this tick to limphome's own loop */
            printf("out %ld - %.17g\n", tick, integral);
        } else {
            double heading = control(error_rad, rate_radps);
            printf("out %ld %.17g %.17g\n", tick, heading, integral);
        }
    } else if (sscanf(line, "set %63s %lf", name, &value) == 2) {
        if (!strcmp(name, "kp")) kp = value;
        if (!strcmp(name, "ki")) ki = value;
        if (!strcmp(name, "kd")) kd = value;
        if (!strcmp(name, "dt_s")) dt_s = value;
    } else if (sscanf(line, "limphome %d", &version) == 1) { /* a run begins */
        reset();
        printf("limphome 1\n"
               "settings kp ki kd dt_s\n"
               "inputs yaw_error_rad yaw_rate_radps\n"
               "outputs heading controller.integral\n");
    }
}

int main(void) {
    char line[1024];
    while (fgets(line, sizeof line, stdin)) {
        handle(line);
        fflush(stdout); /* limphome waits for each answer */
    }
    return 0;
}
