about: 100 callers limited to 5 each, beside 50 procedure rules that are never reached
duration: 20s
limit: 500
zones: [us/a, us/b, eu/a]
clients: 4
traffic:
  - {callers: 100, procedures: 50, rate: 1500}
rules: |
  service: sim
  rules:
    - name: each-caller
      per: caller
      limit: 5
      callers: [caller-1, caller-2, caller-3, caller-4, caller-5, caller-6, caller-7, caller-8, caller-9, caller-10,
        caller-11, caller-12, caller-13, caller-14, caller-15, caller-16, caller-17, caller-18, caller-19, caller-20,
        caller-21, caller-22, caller-23, caller-24, caller-25, caller-26, caller-27, caller-28, caller-29, caller-30,
        caller-31, caller-32, caller-33, caller-34, caller-35, caller-36, caller-37, caller-38, caller-39, caller-40,
        caller-41, caller-42, caller-43, caller-44, caller-45, caller-46, caller-47, caller-48, caller-49, caller-50,
        caller-51, caller-52, caller-53, caller-54, caller-55, caller-56, caller-57, caller-58, caller-59, caller-60,
        caller-61, caller-62, caller-63, caller-64, caller-65, caller-66, caller-67, caller-68, caller-69, caller-70,
        caller-71, caller-72, caller-73, caller-74, caller-75, caller-76, caller-77, caller-78, caller-79, caller-80,
        caller-81, caller-82, caller-83, caller-84, caller-85, caller-86, caller-87, caller-88, caller-89, caller-90,
        caller-91, caller-92, caller-93, caller-94, caller-95, caller-96, caller-97, caller-98, caller-99, caller-100]
    - {name: procedure-1, procedures: /1, limit: 1000}
    - {name: procedure-2, procedures: /2, limit: 1000}
    - {name: procedure-3, procedures: /3, limit: 1000}
    - {name: procedure-4, procedures: /4, limit: 1000}
    - {name: procedure-5, procedures: /5, limit: 1000}
    - {name: procedure-6, procedures: /6, limit: 1000}
    - {name: procedure-7, procedures: /7, limit: 1000}
    - {name: procedure-8, procedures: /8, limit: 1000}
    - {name: procedure-9, procedures: /9, limit: 1000}
    - {name: procedure-10, procedures: /10, limit: 1000}
    - {name: procedure-11, procedures: /11, limit: 1000}
    - {name: procedure-12, procedures: /12, limit: 1000}
    - {name: procedure-13, procedures: /13, limit: 1000}
    - {name: procedure-14, procedures: /14, limit: 1000}
    - {name: procedure-15, procedures: /15, limit: 1000}
    - {name: procedure-16, procedures: /16, limit: 1000}
    - {name: procedure-17, procedures: /17, limit: 1000}
    - {name: procedure-18, procedures: /18, limit: 1000}
    - {name: procedure-19, procedures: /19, limit: 1000}
    - {name: procedure-20, procedures: /20, limit: 1000}
    - {name: procedure-21, procedures: /21, limit: 1000}
    - {name: procedure-22, procedures: /22, limit: 1000}
    - {name: procedure-23, procedures: /23, limit: 1000}
    - {name: procedure-24, procedures: /24, limit: 1000}
    - {name: procedure-25, procedures: /25, limit: 1000}
    - {name: procedure-26, procedures: /26, limit: 1000}
    - {name: procedure-27, procedures: /27, limit: 1000}
    - {name: procedure-28, procedures: /28, limit: 1000}
    - {name: procedure-29, procedures: /29, limit: 1000}
    - {name: procedure-30, procedures: /30, limit: 1000}
    - {name: procedure-31, procedures: /31, limit: 1000}
    - {name: procedure-32, procedures: /32, limit: 1000}
    - {name: procedure-33, procedures: /33, limit: 1000}
    - {name: procedure-34, procedures: /34, limit: 1000}
    - {name: procedure-35, procedures: /35, limit: 1000}
    - {name: procedure-36, procedures: /36, limit: 1000}
    - {name: procedure-37, procedures: /37, limit: 1000}
    - {name: procedure-38, procedures: /38, limit: 1000}
    - {name: procedure-39, procedures: /39, limit: 1000}
    - {name: procedure-40, procedures: /40, limit: 1000}
    - {name: procedure-41, procedures: /41, limit: 1000}
    - {name: procedure-42, procedures: /42, limit: 1000}
    - {name: procedure-43, procedures: /43, limit: 1000}
    - {name: procedure-44, procedures: /44, limit: 1000}
    - {name: procedure-45, procedures: /45, limit: 1000}
    - {name: procedure-46, procedures: /46, limit: 1000}
    - {name: procedure-47, procedures: /47, limit: 1000}
    - {name: procedure-48, procedures: /48, limit: 1000}
    - {name: procedure-49, procedures: /49, limit: 1000}
    - {name: procedure-50, procedures: /50, limit: 1000}
